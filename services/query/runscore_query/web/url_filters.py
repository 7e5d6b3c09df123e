"""A page's filters, which live in its URL under the API's own names."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any, NamedTuple, Self, TypeVar
from urllib.parse import urlencode

from pydantic import ValidationError
from starlette.datastructures import QueryParams

from runscore_contracts.times import parse_duration, parse_time
from runscore_domain.dimensions import DIMENSIONS
from runscore_domain.errors import BadQueryError
from runscore_domain.filters import Query, parse_score_ranges, write_score_range
from runscore_query.web import formats
from runscore_runtime.http.errors import describe_invalid

Q = TypeVar("Q", bound=Query)

WINDOWS = {
    "1h": "Last hour",
    "24h": "Last 24 hours",
    "7d": "Last 7 days",
    "30d": "Last 30 days",
    "90d": "Last 90 days",
}

_WORDS = {
    **{name: dimension.word for name, dimension in DIMENSIONS.items()},
    "session_id": "session",
    "event_type": "type",
    "evaluation_state": "state",
    "score_filters": "score",
    "ts_from": "from",
    "ts_to": "to",
    "window": "last",
    "search": "text",
    "latest_per_session": "only the latest",
}


def word_for(name: str) -> str:
    """What a page calls a filter."""
    return _WORDS.get(name, name)


def url_of(path: str, pairs: Iterable[tuple[str, object]]) -> str:
    query = urlencode(list(dict.fromkeys(pairs)), safe=":")
    return f"{path}?{query}" if query else path


class Chip(NamedTuple):
    name: str
    value: str
    word: str
    text: str
    url_without: str


@dataclass(frozen=True)
class UrlFilters:
    path: str
    pairs: tuple[tuple[str, str], ...]
    now: datetime
    """Where a `window` ends."""
    cursor: str | None = None
    blanks: tuple[str, ...] = ()
    """The names that came with no value."""
    is_untidy: bool = False
    """The URL is the form's, and should become one that is worth sharing."""

    @classmethod
    def read(cls, path: str, params: QueryParams, now: datetime) -> Self:
        """Folds in what the filter form sends: blanks, a score range in three fields, and a new time window."""
        pairs = [(name, value) for name, value in params.multi_items() if value]
        if key := params.get("score_key"):
            pairs.append(
                (
                    "score_filters",
                    write_score_range(key, params.get("score_min", ""), params.get("score_max", "")),
                )
            )
        replaced = {"cursor", "score_key", "score_min", "score_max"}
        if windows := [pair for pair in pairs if pair[0] == "window"]:
            replaced |= {"window", "ts_from", "ts_to"}
        pairs = [pair for pair in pairs if pair[0] not in replaced] + windows[-1:]
        blanks = tuple(name for name, value in params.multi_items() if not value)
        return cls(
            path,
            tuple(dict.fromkeys(pairs)),
            now,
            params.get("cursor") or None,
            blanks,
            bool(blanks) or "score_key" in params,
        )

    def url(self, path: str | None = None, **more: object) -> str:
        pairs = [*self.pairs, *((name, value) for name, value in more.items() if value is not None)]
        return url_of(path or self.path, pairs)

    def adding(self, pairs: Iterable[tuple[str, str]], without: Iterable[str] = ()) -> Self:
        kept = [pair for pair in self.pairs if pair[0] not in without]
        return replace(self, pairs=tuple(dict.fromkeys([*kept, *pairs])), cursor=None)

    def query(self, model: type[Q], **fixed: Any) -> Q:
        if model.changes_data and self.blanks:
            raise BadQueryError(f"{self.blanks[0]} is empty; give it a value, or leave it out")
        fields: dict[str, Any] = {}
        for name, value in self.pairs:
            if name == "window":
                fields |= {} if value == "all" else {"ts_from": self.now - _length_of(value)}
            elif model.takes_many(name):
                fields.setdefault(name, []).append(value)
            else:
                fields[name] = value
        try:
            return model.model_validate(fields | fixed)
        except ValidationError as error:
            raise describe_invalid(error.errors()[0], "query") from None

    def chips(self) -> Iterator[Chip]:
        for pair in self.pairs:
            rest = replace(self, pairs=tuple(other for other in self.pairs if other != pair))
            yield Chip(*pair, word_for(pair[0]), _describe(*pair), rest.url())


def _length_of(window: str) -> timedelta:
    try:
        return parse_duration(window)
    except ValueError as error:
        raise BadQueryError(f"window: {error}") from None


def _describe(name: str, value: str) -> str:
    with suppress(ValueError):
        if name in ("ts_from", "ts_to", "evaluated_from", "evaluated_to"):
            return formats.moment(parse_time(value))
        if name == "sort":
            return f"{value.removeprefix('-')}, {'highest' if value.startswith('-') else 'lowest'} first"
        if name == "window" and value == "all":
            return "all time"
        if name == "score_filters":
            ((key, low, high),) = parse_score_ranges([value])
            limits = [
                f"{sign} {bound:.15g}"
                for sign, bound in (("≥", low), ("≤", high))
                if formats.is_number(bound)
            ]
            return f"{key} {' and '.join(limits) or 'has a number'}"
    return value
