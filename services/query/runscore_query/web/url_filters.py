"""A page's filters, which live in its URL under the API's own names."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, NamedTuple, Self, TypeVar, get_origin
from urllib.parse import urlencode

from pydantic import ValidationError
from starlette.datastructures import QueryParams

from runscore_contracts.times import parse_duration, parse_time
from runscore_domain.filters import Query, parse_score_ranges
from runscore_query.web import formats
from runscore_runtime.http.errors import ApiError, describe_invalid

Q = TypeVar("Q", bound=Query)

WINDOWS = {
    "1h": "Last hour",
    "24h": "Last 24 hours",
    "7d": "Last 7 days",
    "30d": "Last 30 days",
    "90d": "Last 90 days",
}

_LABELS = {
    "session_id": "session",
    "agent_id": "agent",
    "event_type": "type",
    "evaluation_state": "state",
    "evaluator_version": "evaluator",
    "score_filters": "score",
    "ts_from": "from",
    "ts_to": "to",
    "window": "last",
    "search": "text",
}


class Chip(NamedTuple):
    name: str
    value: str
    label: str
    text: str
    url_without: str


@dataclass(frozen=True)
class UrlFilters:
    path: str
    pairs: tuple[tuple[str, str], ...]
    cursor: str | None = None

    @classmethod
    def read(cls, path: str, params: QueryParams) -> Self:
        """Folds in what the filter form sends: blanks, a score range in three fields, and a new time window."""
        pairs = [(name, value) for name, value in params.multi_items() if value]
        if key := params.get("score_key"):
            pairs.append(
                ("score_filters", f"{key}:{params.get('score_min', '')}..{params.get('score_max', '')}")
            )
        replaced = {"cursor", "score_key", "score_min", "score_max"}
        if windows := [pair for pair in pairs if pair[0] == "window"]:
            replaced |= {"window", "ts_from", "ts_to"}
        pairs = [pair for pair in pairs if pair[0] not in replaced] + windows[-1:]
        return cls(path, tuple(dict.fromkeys(pairs)), params.get("cursor") or None)

    def is_untidy(self, params: QueryParams) -> bool:
        """Whether the URL is the form's, and should become one that is worth sharing."""
        return any(not value or name == "score_key" for name, value in params.multi_items())

    def url(self, path: str | None = None, **more: object) -> str:
        pairs = [*self.pairs, *((name, value) for name, value in more.items() if value is not None)]
        return (path or self.path) + (f"?{urlencode(pairs, safe=':')}" if pairs else "")

    def adding(self, pairs: Iterable[tuple[str, str]], without: Iterable[str] = ()) -> Self:
        kept = [pair for pair in self.pairs if pair[0] not in without]
        return type(self)(self.path, tuple(dict.fromkeys([*kept, *pairs])))

    def query(self, model: type[Q], **fixed: Any) -> Q:
        fields: dict[str, Any] = {}
        for name, value in self.pairs:
            if name == "window":
                fields["ts_from"] = _start_of(value)
            elif name in model.model_fields and get_origin(model.model_fields[name].annotation) is list:
                fields.setdefault(name, []).append(value)
            else:
                fields[name] = value
        try:
            return model.model_validate(fields | fixed)
        except ValidationError as error:
            raise describe_invalid(error.errors()[0], "query") from None

    def chips(self) -> Iterator[Chip]:
        for pair in self.pairs:
            rest = type(self)(self.path, tuple(other for other in self.pairs if other != pair))
            yield Chip(*pair, _LABELS.get(pair[0], pair[0]), _describe(*pair), rest.url())


def _start_of(window: str) -> datetime:
    try:
        return datetime.now(UTC) - parse_duration(window)
    except ValueError as error:
        raise ApiError(400, f"window: {error}") from None


def _describe(name: str, value: str) -> str:
    with suppress(ValueError):
        if name in ("ts_from", "ts_to", "evaluated_from", "evaluated_to"):
            return formats.moment(parse_time(value))
        if name == "score_filters" and "," not in value:
            ((key, low, high),) = parse_score_ranges([value])
            limits = [
                f"{sign} {bound:.4g}" for sign, bound in (("≥", low), ("≤", high)) if formats.is_number(bound)
            ]
            return f"{key} {' and '.join(limits) or 'has a number'}"
    return value
