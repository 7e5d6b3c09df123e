"""A page's filters, which live in its URL under the API's own names."""

import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any, NamedTuple, Self, TypeVar

from pydantic import ValidationError
from starlette.datastructures import QueryParams

from runscore_contracts.dimensions import ALL_OF, DIMENSIONS
from runscore_contracts.measures import RUN_FACTS
from runscore_contracts.queries import syntax
from runscore_contracts.queries.base import Query, write_url
from runscore_contracts.times import parse_duration, parse_time
from runscore_domain.errors import BadQueryError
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

_OF_A_COMPARISON = ("by", "baseline", "candidate", "measure", "measures", "lower_is_better")
_OF_LABELLING = ("score", "label", "draw", "threshold", "label_threshold", "random")
_OF_THE_VIEW = ("columns", "order", "state", *_OF_A_COMPARISON, *_OF_LABELLING)
"""They say what a page shows of its slice, and are no chips."""
_PRESENCES_AND_ABSENCES = ("with_measure", "with_value", "without", "without_tool", *ALL_OF.values())
_ALL_MUST_HOLD = ("score_filters", "measures", *_PRESENCES_AND_ABSENCES)
_OF_THE_PLACE = ("cursor", "found", "reached")
_OF_THE_FORM = ("new_search", "from_day", "to_day", "score_key", "score_min", "score_max")
_DAY_FIELDS = ("from_day", "ts_from", "00:00:00"), ("to_day", "ts_to", "23:59:59.999999")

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
    "with_tool": "also calls",
    "with_model": "also uses",
    "with_failure": "also has the failure",
    "without_tool": "does not call",
    "without": "no",
    "with_measure": "has",
    "with_value": "with",
    "also_scored_by": "also scored by",
    "measures": "also",
    "all_tasks": "all tasks are required",
    "some_tasks": "tasks may be missing",
    "failed_tool": "an error in",
    "run/cost_usd": "cost",
    "run/duration_secs": "duration",
    "run/input_tokens": "tokens in",
    "run/output_tokens": "tokens out",
    "run/cached_input_tokens": "cached tokens",
    "run/tool_calls": "tool calls",
    "run/errors": "errors",
}


_EVALUATED = {
    "latest": "by the latest result",
    "newest": "by the newest result in view",
    "any": "by any result",
    "not_yet": "not yet",
}


def display_name(name: str) -> str:
    """What a page calls a filter."""
    return _WORDS.get(name, name)


def side_in_words(by: str, side: str) -> str:
    if by == "time":
        return " to ".join(_filter_value_in_words("ts_from", end) for end in side.split(".."))
    return f"{display_name(by)} {side}"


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
    def from_query_params(cls, path: str, params: QueryParams, now: datetime) -> Self:
        """Folds in what the filter form sends: blanks, and the controls that replace a filter."""
        no_filters = _OF_THE_PLACE + _OF_THE_FORM
        pairs = [(name, value) for name, value in params.multi_items() if value and name not in no_filters]
        if windows := [pair for pair in pairs if pair[0] == "window"]:
            pairs = [pair for pair in pairs if pair[0] not in ("window", "ts_from", "ts_to")] + windows[-1:]
        blanks = tuple(name for name, value in params.multi_items() if not value)
        is_from_a_form = any(name in params for name in _OF_THE_FORM)
        cursor, is_untidy = params.get("cursor") or None, bool(blanks) or is_from_a_form
        found = cls(path, tuple(dict.fromkeys(pairs)), now, cursor, blanks, is_untidy)
        return found._with_range(params)._with_days(params)._with_search(params) if is_from_a_form else found

    def _with_search(self, form: QueryParams) -> Self:
        typed = form.get("new_search")
        if typed is None or typed == self.last_value_of("search"):
            return self
        return self.with_pairs([("search", typed)] if typed.strip() else [], ["search"])

    def _with_days(self, form: QueryParams) -> Self:
        found = self
        for field, name, time in _DAY_FIELDS:
            day = form.get(field)
            if day is not None and day != self.date_of_time(form.get(name, "")):
                replaced = [name, "window"] if day else [name]
                found = found.with_pairs([(name, f"{day}T{time}Z")] if day else [], replaced)
        return found

    def _with_range(self, form: QueryParams) -> Self:
        """A range takes the place of the one that its score had."""
        key, low, high = (form.get(name, "") for name in ("score_key", "score_min", "score_max"))
        if (low or high) and not key:
            raise BadQueryError("choose the score that the range is of")
        if "score_key" not in form or (key, low, high) == self.last_range:
            return self
        entries = syntax.split_score_ranges([value for name, value in self.pairs if name == "score_filters"])
        replaced = syntax.write_score_range(key or self.last_range[0]).removesuffix("..")
        kept = [one for one in entries if not one.startswith(replaced)]
        kept += [syntax.write_score_range(key, low, high)] if key else []
        return self.with_pairs((("score_filters", one) for one in kept), ["score_filters"])

    def last_value_of(self, name: str) -> str:
        return dict(self.pairs).get(name, "")

    @staticmethod
    def date_of_time(time: str) -> str:
        with suppress(ValueError):
            return f"{parse_time(time):%F}"
        return ""

    def date_of_filter(self, name: str) -> str:
        return self.date_of_time(self.last_value_of(name))

    @property
    def last_range(self) -> tuple[str, str, str]:
        """Its score and its bounds, as a form shows them."""
        with suppress(ValueError, IndexError):
            entries = syntax.split_score_ranges([self.last_value_of("score_filters")])
            key, *bounds = syntax.parse_score_ranges(entries)[-1]
            low, high = (repr(bound).removesuffix(".0") if math.isfinite(bound) else "" for bound in bounds)
            return key, low, high
        return "", "", ""

    def on_page(self, path: str, without: Iterable[str] = ()) -> Self:
        """The same slice on another page."""
        return replace(self.with_pairs([], without), path=path)

    def without_filters(self) -> Self:
        return replace(self, pairs=tuple(pair for pair in self.pairs if pair[0] in _OF_THE_VIEW), cursor=None)

    def comparing_by(self, by: str) -> Self:
        """Returns the same slice compared by another grouping, with no sides yet and no filter on that grouping."""
        kept = self.with_pairs([("by", by)], ("by", "baseline", "candidate"))
        if by == "time":
            return kept.with_pairs([], ("window", "ts_from", "ts_to"))
        grouping = syntax.Grouping.parse(by)
        others = grouping.others_among(
            value for name, value in self.pairs if name == grouping.parameter and syntax.is_pair(value)
        )
        return kept.with_pairs(((grouping.parameter, value) for value in others), [grouping.parameter])

    def url(self, path: str | None = None, **more: object) -> str:
        """`more` takes the place of the filters of the same names."""
        parameters: dict[str, list[str]] = {}
        for name, value in self.pairs:
            parameters.setdefault(name, []).append(value)
        return write_url(
            path or self.path, parameters | {name: value for name, value in more.items() if value is not None}
        )

    def with_pairs(self, pairs: Iterable[tuple[str, str]], without: Iterable[str] = ()) -> Self:
        kept = [pair for pair in self.pairs if pair[0] not in without]
        return replace(self, pairs=tuple(dict.fromkeys([*kept, *pairs])), cursor=None)

    def parse_as(self, model: type[Q], **fixed: Any) -> Q:
        if model.changes_data and self.blanks:
            raise BadQueryError(f"{self.blanks[0]} is empty; give it a value, or leave it out")
        fields: dict[str, Any] = {}
        for name, value in self.pairs:
            if name == "columns":
                continue
            if name == "window":
                fields |= {} if value == "all" else {"ts_from": self.now - _window_length(value)}
            elif model.is_list_field(name):
                fields.setdefault(name, []).append(value)
            else:
                fields[name] = value
        try:
            return model.model_validate(fields | fixed)
        except ValidationError as error:
            raise describe_invalid(error.errors()[0], "query") from None

    def chips(self, labels: Mapping[str, str] = {}, only: str | None = None) -> Iterator[Chip]:
        """Yields a chip for each filter, or `only` for one parameter's values. `labels` name the failure groups."""
        subjects = set()
        shown = [pair for pair in self.pairs if (pair[0] == only if only else pair[0] not in _OF_THE_VIEW)]
        for name, value in shown:
            rest = replace(self, pairs=tuple(other for other in self.pairs if other != (name, value)))
            subject = name, value.partition(":")[0] if name in ("tag", "category") else ""
            widens = subject in subjects and name not in _ALL_MUST_HOLD
            subjects.add(subject)
            text = labels.get(value, value) if name == "failure" else _filter_value_in_words(name, value)
            yield Chip(name, value, "or " * widens + display_name(name), text, rest.url())


def _window_length(window: str) -> timedelta:
    try:
        return parse_duration(window)
    except ValueError as error:
        raise BadQueryError(f"window: {error}") from None


def _filter_value_in_words(name: str, value: str) -> str:
    with suppress(ValueError):
        if name in ("ts_from", "ts_to", "evaluated_from", "evaluated_to", "last_event_from", "last_event_to"):
            return formats.format_moment(parse_time(value))
        if name == "sort":
            return f"{display_name(value.removeprefix('-'))}, {'highest' if value.startswith('-') else 'lowest'} first"
        if name in ("measures", "with_measure"):
            return display_name(value)
        if name == "with_value":
            return " ".join(syntax.read_pair(value))
        if name == "evaluated":
            return _EVALUATED.get(value, value)
        if name == "window" and value == "all":
            return "all time"
        if name == "score_filters":
            ((key, low, high),) = syntax.parse_score_ranges([value])
            bounds = ("≥", low), ("≤", high)
            limits = [f"{sign} {bound:.15g}" for sign, bound in bounds if formats.is_finite_number(bound)]
            subject = display_name(key) if key in RUN_FACTS else key
            return f"{subject} {' and '.join(limits) or 'has a number'}"
    return value
