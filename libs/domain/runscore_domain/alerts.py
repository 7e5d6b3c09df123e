"""Decides when a dashboard's figures are worth an alert. Each rule returns the state of each score, by key."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import NamedTuple

from runscore_contracts.alerts import AlertKind, Ending
from runscore_contracts.analysis import Aggregate, ScoreStats
from runscore_contracts.dashboards import Display
from runscore_contracts.figures import format_together
from runscore_contracts.reading import MeasureRules
from runscore_domain import changes

CLEAR_CHECKS_TO_END = 3
"""An alert ends only after several clear checks, so that a score on the line does not set it off again and again."""

SCORE_ALERT_KINDS = (AlertKind.THRESHOLD, AlertKind.REGRESSION)

_FEWEST_FOR_A_MEAN = 5
_FEWEST_FAILURES = 3
_FAILING_SHARE = 0.2
_ONE_SITTING = timedelta(hours=1)
_ASSUMED = ", assuming that higher is better"


class AlertCondition(NamedTuple):
    message: str
    level: float | None = None
    """The score must get back to this level for the alert to end."""
    fell_at: datetime | None = None
    """This is when the first run of the fall started."""
    lower_is_better: bool | None = None
    why: str | None = None


class PastAlert(NamedTuple):
    trouble: AlertCondition
    started_at: datetime
    ended_at: datetime | None


class TimedValue(NamedTuple):
    started_at: datetime
    task: tuple[str, str] | None
    value: float


AlertStateByKey = dict[str | None, AlertCondition | Ending]
"""A score that has no entry has too little data."""


def is_key_watched(kind: AlertKind, key: str | None, display: Display) -> bool:
    return kind not in SCORE_ALERT_KINDS or not display.featured_keys or key in display.featured_keys


def threshold_alert_states(
    window: Aggregate, reading: MeasureRules, on: Collection[str | None]
) -> AlertStateByKey:
    """An alert that is `on` outlasts a stray value, and ends only once its score is clear of the line."""
    found: AlertStateByKey = {}
    reading = reading.with_aggregate_in_view(window)
    strays = {stat.key for stat in window.score_stats if stat.key in on and 0 <= stat.avg <= 1}
    reading = replace(reading, unbounded=reading.unbounded - strays)
    for stat in window.score_stats:
        if not (bounds := reading.green_and_amber(stat.key)):
            found[stat.key] = Ending.TURNED_OFF
        elif stat.count >= _FEWEST_FOR_A_MEAN:
            found[stat.key] = _threshold_state(bounds[1], stat, reading, is_on=stat.key in on)
    return found


def _threshold_state(
    bound: float, stat: ScoreStats, reading: MeasureRules, *, is_on: bool
) -> AlertCondition | Ending:
    # One more run could move the mean by about this much.
    margin = (stat.max - stat.min) / stat.count if is_on else 0
    stricter = -margin if reading.lower_is_better(stat.key) else margin
    if reading.reaches(stat.key, stat.avg, bound + stricter):
        return Ending.RECOVERED
    mean, line = format_together(stat.key, stat.avg, bound)
    place = "not yet clear of" if reading.reaches(stat.key, stat.avg, bound) else "past"
    message = f"{stat.key} averages {mean} over {stat.count:,} evaluations, {place} its threshold of {line}"
    return AlertCondition(message + (_ASSUMED if reading.is_direction_assumed(stat.key) else ""))


def regression_alert_states(
    runs: Mapping[str, Sequence[TimedValue]], reading: MeasureRules, past: Mapping[str | None, PastAlert]
) -> AlertStateByKey:
    """Each score's runs must be given oldest first."""
    values = ((key, run.value) for key, its_runs in runs.items() for run in its_runs)
    reading = reading.with_values_in_view(values)
    return {
        key: _regression_state(key, kept, reading, past.get(key))
        for key, its_runs in runs.items()
        if len(kept := _runs_without_repeated_trials(its_runs)) >= changes.FEWEST
    }


def _runs_without_repeated_trials(runs: Sequence[TimedValue]) -> list[TimedValue]:
    """Keeps one run of a task in each sitting, because further trials say little more than the first."""
    kept: list[TimedValue] = []
    last_kept: dict[tuple[str, str], datetime] = {}
    for run in runs:
        if run.task:
            if run.task in last_kept and run.started_at - last_kept[run.task] < _ONE_SITTING:
                continue
            last_kept[run.task] = run.started_at
        kept.append(run)
    return kept


def _regression_state(
    key: str, runs: list[TimedValue], reading: MeasureRules, past: PastAlert | None
) -> AlertCondition | Ending:
    sign, scale = -1 if reading.lower_is_better(key) else 1, reading.scale(key)
    span = scale[1] - scale[0] if scale else None
    if past and not past.ended_at and past.trouble.level is not None:
        if past.trouble.lower_is_better not in (None, reading.lower_is_better(key)):
            return Ending.TURNED_OFF
        # The score is held to its level before the fall, or a lasting fall would in time pass for a recovery. Good runs
        # that were sent late are dated before the alert, so the runs since the fall count too.
        for start in (past.started_at, past.trouble.fell_at or past.started_at):
            since = [sign * run.value for run in runs if run.started_at > start]
            if changes.has_recovered(since, sign * past.trouble.level, span):
                return Ending.RECOVERED
        return past.trouble
    ended_at = past and past.ended_at
    untold = sum(not ended_at or run.started_at > ended_at for run in runs)
    if not (fall := changes.find_fall([sign * run.value for run in runs], span, untold)):
        # An alert that is on, and has no level to be held to, cannot be said to have recovered.
        return Ending.TOO_LITTLE_DATA if past and not ended_at else Ending.RECOVERED
    before, after = format_together(key, sign * fall.before, sign * fall.after)
    message = f"{key} is clearly worse in the last {fall.runs:,} runs: {before} to {after}"
    message += _ASSUMED if reading.is_direction_assumed(key) else ""
    fell_at = runs[-fall.runs].started_at
    return AlertCondition(message, sign * fall.before, fell_at, reading.lower_is_better(key))


def failure_rate_alert_states(last_hour: Aggregate) -> AlertStateByKey:
    """Checks each evaluator separately, so that an evaluator with a small sample cannot fail unseen."""
    troubles = []
    for name, counts in last_hour.evaluators.items():
        failed, whose = counts.error + counts.timeout, f" by {name}" if len(last_hour.evaluators) > 1 else ""
        total = failed + counts.done
        if failed >= max(_FEWEST_FAILURES, _FAILING_SHARE * total):
            troubles.append(f"{failed:,} of {total:,} evaluations{whose} failed in the last hour")
    if troubles:
        return {None: AlertCondition("; ".join(troubles))}
    return {None: Ending.RECOVERED} if last_hour.status_counts.done >= _FEWEST_FAILURES else {}
