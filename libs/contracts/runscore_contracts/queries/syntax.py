"""How score ranges, pairs and groupings are written in a query string."""

import json
import math
import re
from collections.abc import Iterable
from typing import NamedTuple, Self

from runscore_contracts.dimensions import COMPARED, Source, dimension_names_from
from runscore_contracts.fields import refuse_nul, split_commas
from runscore_contracts.limits import MAX_SCORE_FILTERS

_NUMBER = r"[+-]?(?:\d+(?:\.\d+)?|\.\d+)(?:[eE][+-]?\d+)?"
_SCORE_RANGE = re.compile(rf"(.+):\s*({_NUMBER})?\s*\.\.\s*({_NUMBER})?\s*", re.ASCII | re.DOTALL)
_QUOTED = r'"(?:[^"\\]|\\.)*"'
_PAIR = re.compile(rf"({_QUOTED}|[^:]+):(.+)", re.DOTALL)
_ENTRY = re.compile(rf"\s*{_QUOTED}:[^,]*|[^,]+")


class ScoreRange(NamedTuple):
    key: str
    low: float
    high: float


def _write_key(key: str, *, is_plain: bool) -> str:
    return key if is_plain and not key.startswith('"') else json.dumps(key, ensure_ascii=False)


def _read_key(text: str) -> str:
    return refuse_nul(json.loads(text)) if re.fullmatch(_QUOTED, text) else text


def write_score_range(key: str, low: object = "", high: object = "") -> str:
    """A key that a list would cut or trim goes in JSON's quotes."""
    return f"{_write_key(key, is_plain=split_commas([key]) == [key])}:{low}..{high}"


def write_pair(key: str, value: str) -> str:
    """A key that has a colon goes in JSON's quotes."""
    return f"{_write_key(key, is_plain=':' not in key)}:{value}"


def is_pair(entry: str) -> bool:
    return _PAIR.fullmatch(entry) is not None


def read_pair(entry: str) -> tuple[str, str]:
    if not (match := _PAIR.fullmatch(entry)):
        raise ValueError(f"{entry!r} is not a key and a value, like kind:refund")
    return _read_key(match[1]), match[2]


def values_by_key(entries: list[str]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for key, value in map(read_pair, entries):
        found.setdefault(key, []).append(value)
    return found


def split_score_ranges(values: list[str]) -> list[str]:
    return [entry.strip() for value in values for entry in _ENTRY.findall(value) if entry.strip()]


def parse_score_ranges(entries: list[str]) -> list[ScoreRange]:
    if len(entries) > MAX_SCORE_FILTERS:
        raise ValueError(f"has {len(entries)} entries; the limit is {MAX_SCORE_FILTERS}")
    ranges = []
    for entry in entries:
        match = _SCORE_RANGE.fullmatch(entry)
        if not match:
            raise ValueError(f"{entry!r} is not like helpfulness:0.5..0.8, cost:..3 or safety:0.9..")
        low, high = float(match[2] or -math.inf), float(match[3] or math.inf)
        ranges.append(ScoreRange(_read_key(match[1]), low, high))
    return ranges


class Grouping(NamedTuple):
    """A `by`: a dimension, `tag:KEY`, `score:KEY`, or `evaluator_version:EVALUATOR`."""

    parameter: str
    """The filter that lists one of its groups."""
    key: str = ""
    evaluator: str = ""
    """The evaluator whose version is meant."""

    @classmethod
    def parse(cls, by: str) -> Self:
        name, _, key = by.partition(":")
        if key and name in _KEYED:
            return cls(_KEYED[name], key)
        if by in COMPARED or (key and cls(name).is_of_results and name in COMPARED):
            return cls(name, evaluator=key)
        raise ValueError(f"{by[:60]!r} is not one of {', '.join(COMPARED)}, tag:KEY or score:KEY")

    def __str__(self) -> str:
        name = "score" if self.parameter == "category" else self.parameter
        return ":".join(filter(None, (name, self.key, self.evaluator)))

    @property
    def is_of_results(self) -> bool:
        """Whether the value is a result's, so that a session with no result has none."""
        return self.parameter in ("category", *dimension_names_from(Source.EVALUATION))

    def filter_value(self, value: str) -> str:
        return write_pair(self.key, value) if self.key else value

    def others_among(self, values: Iterable[str]) -> list[str]:
        """Those of its parameter's values that filter on something else."""
        return [value for value in values if self.key and read_pair(value)[0] != self.key]


_KEYED = {"tag": "tag", "score": "category"}
