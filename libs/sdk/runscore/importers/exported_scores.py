"""Turns the scores that another program gave a session's turns and steps into one result, and into labels."""

import math
from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from statistics import fmean
from typing import Any

from runscore.importers.formats import Fields, ImportedResult, ImportedRun
from runscore_contracts.conversation.messages import without_none_values
from runscore_contracts.times import EPOCH, parse_time

_LONGEST_COMMENT = 4000


@dataclass
class ExportedScore:
    name: str
    value: Any
    comment: str | None = None
    given_at: datetime | None = None
    is_by_a_person: bool = False
    author: str | None = None
    is_summary: bool = False
    """A table's column repeats scores without their authors, and is used only if the scores themselves are absent."""
    score_id: str | None = None
    session_id: str | None = None
    trace_id: str | None = None
    span_id: str | None = None

    def __post_init__(self) -> None:
        if not (isinstance(self.name, str) and self.name):
            raise KeyError("name")
        self.author = str(self.author or "") or None

    @property
    def has_value(self) -> bool:
        if isinstance(self.value, float):
            return math.isfinite(self.value)
        return isinstance(self.value, int | str) and self.value != ""


def optional_time(value: object) -> datetime | None:
    return parse_time(value) if value else None


def add_scores_to_run(run: ImportedRun, evaluator: str, scores: list[ExportedScore]) -> None:
    """Only a session's latest result counts in figures, so every key goes into one."""
    whole = {score.name for score in scores if not score.is_summary}
    kept = [score for score in scores if score.has_value and not (score.is_summary and score.name in whole)]
    by_name: defaultdict[str, list[ExportedScore]] = defaultdict(list)
    labels: dict[tuple[str, str | None], Fields] = {}
    for score in sorted(kept, key=lambda score: score.given_at or EPOCH):
        if score.is_by_a_person:
            labels[score.name, score.author] = _label_fields(run.session_id, score, evaluator)
        else:
            by_name[score.name].append(score)
    run.labels += labels.values()
    if by_name:
        values = {name: _combined_value([one.value for one in given]) for name, given in by_name.items()}
        reasoning = {name: text for name, given in by_name.items() if (text := _joined_comments(given))}
        times = [score.given_at for given in by_name.values() for score in given if score.given_at]
        run.results.append(ImportedResult(evaluator, values, reasoning, max(times, default=None)))


def _combined_value(values: list[Any]) -> Any:
    """Numbers that differ give their mean. Of texts, the latest stands."""
    if isinstance(values[-1], str) or len(set(values)) == 1:
        return values[-1]
    return fmean(value for value in values if not isinstance(value, str))


def _joined_comments(scores: list[ExportedScore]) -> str:
    return "\n\n".join(dict.fromkeys(str(score.comment) for score in scores if score.comment))


def _label_fields(session_id: str, score: ExportedScore, default_author: str) -> Fields:
    return without_none_values(
        {
            "session_id": session_id,
            "key": score.name,
            "value": score.value,
            "comment": _joined_comments([score])[:_LONGEST_COMMENT] or None,
            "author": score.author or default_author,
        }
    )
