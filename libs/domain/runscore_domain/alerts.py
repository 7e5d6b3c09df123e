"""Decides when a dashboard's figures are worth an alert. Each rule returns the state of each score, by key."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import NamedTuple

from runscore_contracts.alerts import AlertKind, Ending
from runscore_contracts.analysis import Aggregate, ScoreStats
from runscore_contracts.dashboards import Display
from runscore_contracts.figures import count_with_noun, format_together
from runscore_contracts.reading import MeasureRules
from runscore_domain import changes, like_runs
from runscore_domain.like_runs import RunsByWindow, TimedValue

CLEAR_CHECKS_TO_END = 3
"""An alert ends only after several clear checks, so that a score on the line does not set it off again and again."""

SCORE_ALERT_KINDS = (AlertKind.THRESHOLD, AlertKind.REGRESSION)

_FEWEST_FOR_A_MEAN = 5
_FEWEST_FAILURES = 3
_FAILING_SHARE = 0.2
_MOST_FAILURES_NAMED = 10
_ASSUMED = ", assuming that higher is better"
_NO_EARLIER_WEEK = "; no earlier week shows whether that is usual for these hours"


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


class NewFailure(NamedTuple):
    group_id: str
    title: str
    runs: int
    is_back: bool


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


def scores_that_may_have_fallen(
    runs: Mapping[str, Sequence[TimedValue]], reading: MeasureRules, past: Mapping[str | None, PastAlert]
) -> list[str]:
    """Returns the keys of the only scores whose earlier runs `regression_alert_states` needs."""
    return [
        score.key
        for score in _watched_scores(runs, reading, past)
        if not score.is_on
        and changes.may_have_fallen(
            [run.value for run in score.signed_runs(score.runs, score.accepted_from)], score.span
        )
    ]


def regression_alert_states(
    runs: Mapping[str, Sequence[TimedValue]],
    reading: MeasureRules,
    past: Mapping[str | None, PastAlert],
    earlier: Mapping[str, RunsByWindow],
) -> AlertStateByKey:
    """Each score's runs must be given oldest first. `earlier` has its runs in `like_runs.earlier_windows`."""
    return {
        score.key: _regression_state(score, earlier.get(score.key, {}), len(runs))
        for score in _watched_scores(runs, reading, past)
    }


class _WatchedScore(NamedTuple):
    key: str
    runs: list[TimedValue]
    reading: MeasureRules
    past: PastAlert | None

    @property
    def sign(self) -> int:
        return -1 if self.reading.lower_is_better(self.key) else 1

    @property
    def span(self) -> float | None:
        scale = self.reading.scale(self.key)
        return scale[1] - scale[0] if scale else None

    @property
    def is_on(self) -> bool:
        return bool(self.past and not self.past.ended_at)

    @property
    def is_reversed(self) -> bool:
        """Whether its direction has changed since its last alert started."""
        return bool(self.past and self.past.trouble.lower_is_better not in (None, self.sign < 0))

    @property
    def accepted_from(self) -> datetime | None:
        """An alert that ended with no recovery was turned off, which accepts the level from its fall on."""
        if not self.past or self.is_reversed or _has_recovered_from(self, self.past):
            return None
        return self.past.trouble.fell_at

    def signed_runs(self, runs: Sequence[TimedValue], since: datetime | None = None) -> list[TimedValue]:
        """Returns the runs from a time on, with values of which higher is better."""
        kept = [run for run in runs if run.started_at >= since] if since else list(runs)
        return kept if self.sign > 0 else [run._replace(value=-run.value) for run in kept]


def _watched_scores(
    runs: Mapping[str, Sequence[TimedValue]], reading: MeasureRules, past: Mapping[str | None, PastAlert]
) -> list[_WatchedScore]:
    """Leaves out a score that has too few runs."""
    values = ((key, run.value) for key, its_runs in runs.items() for run in its_runs)
    reading = reading.with_values_in_view(values)
    return [
        _WatchedScore(key, kept, reading, past.get(key))
        for key, its_runs in runs.items()
        if len(kept := like_runs.independent_runs(its_runs)) >= changes.FEWEST
    ]


def _regression_state(
    score: _WatchedScore, earlier: RunsByWindow, scores_watched: int
) -> AlertCondition | Ending:
    if score.past and score.is_on and score.past.trouble.level is not None:
        if score.is_reversed:
            return Ending.TURNED_OFF
        return Ending.RECOVERED if _has_recovered_from(score, score.past) else score.past.trouble
    # An alert that is on, and has no level to be held to, cannot be said to have recovered.
    no_fall = Ending.TOO_LITTLE_DATA if score.is_on else Ending.RECOVERED
    return _find_regression(score, earlier, scores_watched) or no_fall


def _has_recovered_from(score: _WatchedScore, alert: PastAlert) -> bool:
    """The score is held to its level before the fall, or a lasting fall would in time pass for a recovery."""
    if alert.trouble.level is None:
        return False
    runs = score.signed_runs(
        [run for run in score.runs if not alert.ended_at or run.started_at <= alert.ended_at]
    )
    level, fell_at = score.sign * alert.trouble.level, alert.trouble.fell_at or alert.started_at
    # Good runs that were sent late are dated before the alert, so the runs since the fall count too.
    each_since = (
        [run.value for run in runs if run.started_at > start] for start in (alert.started_at, fell_at)
    )
    if not any(changes.has_recovered(since, level, score.span) for since in each_since):
        return False
    # A suite's easy tasks are no sign that its fallen ones are mended.
    return changes.have_tasks_recovered(like_runs.latest_and_earlier_task_means(runs, fell_at), score.span)


def _find_regression(
    score: _WatchedScore, earlier: RunsByWindow, scores_watched: int
) -> AlertCondition | None:
    key, sign, since = score.key, score.sign, score.accepted_from
    runs = score.signed_runs(score.runs, since)
    earlier = {window: score.signed_runs(its_runs, since) for window, its_runs in earlier.items()}
    told_until, day_ago = score.past and score.past.ended_at, score.runs[-1].started_at - timedelta(days=1)
    runs_a_day = sum(run.started_at > day_ago for run in runs)
    fall = changes.find_fall(
        [run.value for run in runs],
        score.span,
        newest=sum(not told_until or run.started_at > told_until for run in runs),
        like_sources=like_runs.like_value_sources(runs, earlier),
        extra_evidence=changes.extra_evidence_needed(scores_watched, runs_a_day),
    )
    if not fall:
        return None
    before, after = format_together(key, sign * fall.before, sign * fall.after)
    message = f"{key} is clearly worse in the last {fall.runs:,} runs: {before} to {after}"
    message += _ASSUMED if score.reading.is_direction_assumed(key) else ""
    message += "" if like_runs.rules_out_a_rhythm(runs, earlier, fall.runs) else _NO_EARLIER_WEEK
    return AlertCondition(message, sign * fall.before, runs[-fall.runs].started_at, sign < 0)


def new_failure_alert_states(failures: Sequence[NewFailure], on: Collection[str | None]) -> AlertStateByKey:
    """The largest groups have an alert each, and keep it. One more alert, with no key, stands for all the others."""
    found: AlertStateByKey = {}
    others = []
    for rank, failure in enumerate(sorted(failures, key=lambda one: -one.runs)):
        if rank < _MOST_FAILURES_NAMED or failure.group_id in on:
            news = "A resolved failure is back" if failure.is_back else "A new failure"
            runs = count_with_noun(failure.runs, "run")
            found[failure.group_id] = AlertCondition(f"{news}, in {runs} within a day: {failure.title}")
        else:
            others.append(failure)
    if others:
        groups, most = count_with_noun(len(others), "more failure"), count_with_noun(others[0].runs, "run")
        found[None] = AlertCondition(f"New or back within a day: {groups}, the largest in {most}")
    return found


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
