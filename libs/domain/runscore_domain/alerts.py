"""When a dashboard's figures are worth an alert. Each rule says how it finds each score, by key."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from runscore_contracts.alerts import Ending
from runscore_contracts.analysis import Aggregate
from runscore_contracts.figures import telling_apart
from runscore_domain import changes
from runscore_domain.dashboards import Display
from runscore_domain.reading import Reading

CLEAR_CHECKS_TO_END = 3
"""An alert ends only after several clear checks, so that a score on the line does not set it off again and again."""

_FEWEST_FOR_A_MEAN = 5
_FEWEST_FAILURES = 3
_FAILING_SHARE = 0.2
_ONE_SITTING = timedelta(hours=1)
_ASSUMED = ", assuming that higher is better"


class Trouble(NamedTuple):
    message: str
    level: float | None = None
    """What the score must get back to."""


class Past(NamedTuple):
    """The last regression alert of a score."""

    trouble: Trouble
    started_at: datetime
    ended_at: datetime | None


class Run(NamedTuple):
    started_at: datetime
    task: tuple[str, str] | None
    value: float


Found = dict[str | None, Trouble | Ending]
"""A score that is left out has too little data."""


def is_watched(key: str | None, display: Display) -> bool:
    return key is None or not display.featured_keys or key in display.featured_keys


def in_the_red(window: Aggregate, reading: Reading) -> Found:
    found: Found = {}
    reading = reading.over_all(window)
    for stat in window.score_stats:
        if not (bounds := reading.bounds(stat.key)):
            found[stat.key] = Ending.TURNED_OFF
        elif stat.count < _FEWEST_FOR_A_MEAN:
            continue
        elif reading.reaches(stat.key, stat.avg, bounds[1]):
            found[stat.key] = Ending.RECOVERED
        else:
            mean, bound = telling_apart(stat.avg, bounds[1])
            message = (
                f"{stat.key} averages {mean} over {stat.count:,} evaluations, past its threshold of {bound}"
            )
            found[stat.key] = Trouble(message + (_ASSUMED if reading.is_assumed(stat.key) else ""))
    return found


def fallen(runs: Mapping[str, Sequence[Run]], reading: Reading, past: Mapping[str | None, Past]) -> Found:
    """Runs are oldest first."""
    reading = reading.over((key, run.value) for key, its_runs in runs.items() for run in its_runs)
    return {
        key: _fall_of(key, kept, reading, past.get(key))
        for key, its_runs in runs.items()
        if len(kept := _without_repeats(its_runs)) >= changes.FEWEST
    }


def _without_repeats(runs: Sequence[Run]) -> list[Run]:
    """Trials of one task in a row say little more than the first of them."""
    kept: list[Run] = []
    last_kept: dict[tuple[str, str], datetime] = {}
    for run in runs:
        if run.task:
            if run.task in last_kept and run.started_at - last_kept[run.task] < _ONE_SITTING:
                continue
            last_kept[run.task] = run.started_at
        kept.append(run)
    return kept


def _fall_of(key: str, runs: list[Run], reading: Reading, past: Past | None) -> Trouble | Ending:
    sign, scale = -1 if reading.lower_is_better(key) else 1, reading.scale(key)
    span = scale[1] - scale[0] if scale else None
    if past and not past.ended_at and past.trouble.level is not None:
        # It is held to the level before the fall, or a lasting fall would in time pass for a recovery.
        since = [sign * run.value for run in runs if run.started_at > past.started_at]
        return (
            Ending.RECOVERED
            if changes.has_recovered(since, sign * past.trouble.level, span)
            else past.trouble
        )
    ended_at = past and past.ended_at
    untold = sum(not ended_at or run.started_at > ended_at for run in runs)
    if not (fall := changes.find_fall([sign * run.value for run in runs], span, untold)):
        # One that is on, and has no level to be held to, cannot be said to have recovered.
        return Ending.TOO_LITTLE_DATA if past and not ended_at else Ending.RECOVERED
    before, after = telling_apart(sign * fall.before, sign * fall.after)
    message = f"{key} is clearly worse in the last {fall.runs:,} runs: {before} to {after}"
    return Trouble(message + (_ASSUMED if reading.is_assumed(key) else ""), sign * fall.before)


def failing(last_hour: Aggregate) -> Found:
    failed = last_hour.total - last_hour.status_counts.done
    if failed >= max(_FEWEST_FAILURES, _FAILING_SHARE * last_hour.total):
        return {None: Trouble(f"{failed:,} of {last_hour.total:,} evaluations failed in the last hour")}
    return {None: Ending.RECOVERED} if last_hour.status_counts.done >= _FEWEST_FAILURES else {}
