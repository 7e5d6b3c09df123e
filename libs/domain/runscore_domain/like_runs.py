"""Finds the earlier runs that are like a score's latest: those of the same tasks, or those at the same hours.

Nights and weekends may have harder users, and a suite may run its hard tasks together. Neither is a regression.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from functools import partial
from typing import NamedTuple

from runscore_domain.bursts import Request, first_places_of_bursts, may_form_bursts
from runscore_domain.changes import FEWEST, LikeValues, LikeValuesFor

WEEKS_BACK = 8
_DAYS_BACK = 4
_RUNS_OF_A_TASK_BACK = 8
_WEEK, _DAY = timedelta(weeks=1), timedelta(days=1)
_WIDEST_MARGIN = timedelta(hours=1)


class TimedValue(NamedTuple):
    started_at: datetime
    task: tuple[str, str] | None
    value: float
    question: Hashable = None
    user_id: str | None = None


class EarlierWindow(NamedTuple):
    """Is the last week or day, moved back by a whole number of them."""

    period: timedelta
    moved_back: timedelta
    end: datetime

    @property
    def start(self) -> datetime:
        return self.end - self.period + timedelta.resolution


RunsByWindow = Mapping[EarlierWindow, Sequence[TimedValue]]


def independent_runs(runs: Sequence[TimedValue]) -> list[TimedValue]:
    """Keeps the first of a task's trials within an hour, and the first run of each burst of a repeated request."""
    asked = Counter(run.question for run in runs)
    requests = (
        Request(run.started_at, run.task, None)
        if run.task or not may_form_bursts(asked[run.question], len(runs))
        else Request(run.started_at, run.question, run.user_id)
        for run in runs
    )
    return [runs[place] for place, first in enumerate(first_places_of_bursts(requests)) if place == first]


def earlier_windows(runs: Sequence[TimedValue]) -> list[EarlierWindow]:
    """Returns where to look for runs at the same hours. Only a window's newest runs need be read."""
    last = runs[-1].started_at
    end = last + min(_WIDEST_MARGIN, (last - runs[0].started_at) / 8)
    moves = [(_WEEK, weeks * _WEEK) for weeks in range(1, WEEKS_BACK + 1)]
    moves += [(_DAY, days * _DAY) for days in range(1, _DAYS_BACK + 1)]
    return [EarlierWindow(period, moved_back, end - moved_back) for period, moved_back in moves]


def like_value_sources(runs: Sequence[TimedValue], earlier: RunsByWindow) -> Iterator[list[LikeValuesFor]]:
    """Yields the sources of runs of the same tasks, and then those of runs at the same hours, the best first."""
    yield [partial(_values_of_the_same_tasks, runs)]
    yield [partial(_values_at_the_same_hours, runs, _moved_runs(earlier, period)) for period in (_WEEK, _DAY)]


def rules_out_a_rhythm(runs: Sequence[TimedValue], earlier: RunsByWindow, size: int) -> bool:
    """Is true if the latest `size` runs can be held against the same tasks or the same hours of an earlier week."""
    by_task = _values_of_the_same_tasks(runs, size)
    return bool(by_task or _values_at_the_same_hours(runs, _moved_runs(earlier, _WEEK), size))


def latest_and_earlier_task_means(runs: Sequence[TimedValue], fell_at: datetime) -> list[tuple[float, float]]:
    """For each task that ran both before a fall and since, returns its latest value and its mean before."""
    before = _values_by_task([run for run in runs if run.started_at < fell_at])
    latest = {run.task: run.value for run in runs if run.started_at >= fell_at and run.task in before}
    return [(value, sum(one / len(before[task]) for one in before[task])) for task, value in latest.items()]


def _values_by_task(runs: Sequence[TimedValue]) -> dict[Hashable, list[float]]:
    found: defaultdict[Hashable, list[float]] = defaultdict(list)
    for run in runs:
        if run.task:
            found[run.task].append(run.value)
    return found


def _values_of_the_same_tasks(runs: Sequence[TimedValue], size: int) -> LikeValues | None:
    """Applies where most of the latest runs are of known tasks, or are tasks that were added to a suite."""
    latest = runs[-size:]
    if 2 * sum(bool(run.task) for run in latest) < size:
        return None
    before = _values_by_task(runs[:-size])
    known = [run for run in latest if run.task in before]
    is_a_suite = sum(len(values) for values in before.values() if len(values) > 1) > (len(runs) - size) / 2
    if 2 * len(known) < size and not is_a_suite:
        return None
    trials = Counter(run.task for run in known)
    like = [
        value for task, count in trials.items() for value in before[task][-_RUNS_OF_A_TASK_BACK * count :]
    ]
    return LikeValues([run.value for run in known], like)


class _MovedRun(NamedTuple):
    moved_to: datetime
    run: TimedValue


def _moved_runs(earlier: RunsByWindow, period: timedelta) -> list[_MovedRun]:
    """Moves the runs of earlier weeks, or of earlier days, to their hours in the last one."""
    windows = ((window, runs) for window, runs in earlier.items() if window.period == period)
    return [
        _MovedRun(run.started_at + window.moved_back, run)
        for window, runs in windows
        for run in independent_runs(runs)
    ]


def _values_at_the_same_hours(
    runs: Sequence[TimedValue], moved: list[_MovedRun], size: int
) -> LikeValues | None:
    """Where those hours had few runs, the nearest within an hour of them are added."""
    start, end = runs[-size].started_at, runs[-1].started_at
    moved = [one for one in moved if one.run.started_at < start]
    nearby = sorted(
        (max(start - at, at - end), run.value)
        for at, run in moved
        if start - _WIDEST_MARGIN <= at <= end + _WIDEST_MARGIN
    )
    inside = sum(distance <= timedelta() for distance, _ in nearby)
    like = [value for _, value in nearby[: max(inside, 2 * size)]]
    if len(like) < max(FEWEST, size / 2):
        return None
    # The runs just before the latest may be part of the same fall, so they say nothing of the usual level.
    oldest = min(one.moved_to for one in moved)
    rest = [run for run in runs[: -2 * size] if run.started_at >= oldest]
    like_rest = [run.value for at, run in moved if rest and rest[0].started_at <= at <= rest[-1].started_at]
    return LikeValues([run.value for run in runs[-size:]], like, [run.value for run in rest], like_rest)
