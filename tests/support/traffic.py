"""Simulated traffic, for measuring how often a regression alert is false, and how soon a true one comes.

`python -m tests.support.traffic` prints the figures that docs/how-to/regressions.md gives for them.
"""

from bisect import bisect_left, bisect_right
from datetime import timedelta
from operator import attrgetter
from typing import NamedTuple

import numpy

from runscore_contracts.reading import MeasureRules
from runscore_domain import changes, like_runs
from runscore_domain.alerts import AlertCondition, regression_alert_states, scores_that_may_have_fallen
from runscore_domain.like_runs import TimedValue
from tests.support.api import START

KINDS = "even", "hard nights", "hard weekends", "retries"
_HISTORY_DAYS = 63
_DAYS_READ = 14
_SCREEN_SLACK = 1
_START_OF = attrgetter("started_at")


class Traffic(NamedTuple):
    kind: str
    runs_a_day: int = 200
    scores: int = 4

    def draw_runs(self, chance, days, fall_on_day=numpy.inf):
        """Returns each score's runs. From `fall_on_day`, the first score passes 2 in 9 times less: 0.9 becomes 0.7."""
        size = chance.poisson(days * self.runs_a_day)
        at = numpy.sort(chance.uniform(0, days, size))
        hard = {"hard nights": at % 1 >= 2 / 3, "hard weekends": at % 7 >= 5}.get(self.kind, 0)
        # The hard runs pass 15 points less often than the others, and 0.9 of all the runs pass.
        hard = hard - numpy.mean(hard)
        draws = (
            lambda: chance.random(size) < (0.9 - 0.15 * hard) * numpy.where(at < fall_on_day, 1, 7 / 9),
            lambda: chance.random(size) < 0.5 - 0.15 * hard,
            lambda: chance.binomial(4, 0.6 - 0.15 * hard, size) / 4,
            lambda: -chance.lognormal(-3 + 0.5 * hard, 1, size),
        )
        values = [1.0 * draws[place % 4]() for place in range(self.scores)]
        # One in twenty of the users whose run failed asks ten times, a minute apart, and fares the same each time.
        retries = (self.kind == "retries") & (values[0] == 0) & (chance.random(size) < 0.05)
        requests = sorted(
            (START + timedelta(days=at[user], minutes=again), user)
            for user in range(size)
            for again in range(10 if retries[user] else 1)
        )
        return [
            [TimedValue(time, None, own[user], f"question {user}", f"user {user}") for time, user in requests]
            for own in map(numpy.ndarray.tolist, values)
        ]

    def has_an_alert_at(self, runs, now):
        """Reads what the scheduler would read for a dashboard with a window of a week, and asks the product's rule."""

        def read(start, end):
            last = bisect_right(runs, end, key=_START_OF)
            return runs[max(bisect_left(runs, start, key=_START_OF), last - changes.HISTORY) : last]

        recent = read(now - timedelta(days=_DAYS_READ), now)
        # The other scores are checked in their own turns, and are named here because their number raises the bar.
        watched = {f"other {number}": [] for number in range(1, self.scores)} | {"a": recent}
        if not scores_that_may_have_fallen(watched, MeasureRules({}), {}):
            return False
        earlier = {window: read(window.start, window.end) for window in like_runs.earlier_windows(recent)}
        state = regression_alert_states(watched, MeasureRules({}), {}, {"a": earlier})["a"]
        return isinstance(state, AlertCondition)

    def first_alert_time(self, runs, from_day):
        """Checks after each minute that had a run. It needs nine weeks of history.

        For speed, the rule is asked only where its ratios, computed for all checks at once, are nearly enough.
        """
        kept = like_runs.independent_runs(runs)
        at = numpy.array([(run.started_at - START) / timedelta(days=1) for run in kept])
        is_checked = (at >= from_day) & (numpy.diff(at * 1440 // 1, append=numpy.inf) > 0)
        ends, sizes = numpy.flatnonzero(is_checked)[:, None] + 1, numpy.array(changes.RECENT_SIZES)
        firsts = numpy.maximum(ends - changes.HISTORY, at.searchsorted(at[ends - 1] - _DAYS_READ))
        weeks = 7 * numpy.arange(1, like_runs.WEEKS_BACK + 1)[:, None, None]
        like_firsts, like_ends = (
            at.searchsorted(at[ends - sizes] - weeks),
            at.searchsorted(at[ends - 1] - weeks),
        )
        like_sizes = numpy.maximum((like_ends - like_firsts).sum(axis=0), 1)
        least = changes.LEAST_EVIDENCE - _SCREEN_SLACK
        least += changes.extra_evidence_needed(self.scores, min(self.runs_a_day, changes.HISTORY))
        ratios, is_ordinary = [], True
        for share in changes.CUTS:
            poor = numpy.concatenate(
                [[0], changes.mark_poor_runs([run.value for run in kept], share).cumsum()]
            )
            recent, like = poor[ends] - poor[ends - sizes], (poor[like_ends] - poor[like_firsts]).sum(axis=0)
            wholes = (poor[ends] - poor[firsts], ends - firsts), (recent + like, sizes + like_sizes)
            ratios.append([changes.fall_log_likelihood_ratio(recent, sizes, *whole) for whole in wholes])
            is_ordinary &= like / like_sizes <= 1.05 * wholes[0][0] / wholes[0][1]
        of_rest, of_like = numpy.max(ratios, axis=0)
        is_suspected = of_rest > changes.LEAST_SUSPICION - _SCREEN_SLACK
        is_near = (is_suspected & (of_like > least)) | (is_ordinary & (of_rest > least))
        times = (kept[end - 1].started_at for end in ends[is_near.any(axis=1), 0])
        return next((now for now in times if self.has_an_alert_at(runs, now)), None)

    def share_of_months_with_a_false_alert(self, months):
        chance = numpy.random.default_rng(1)
        each = (self.draw_runs(chance, _HISTORY_DAYS + 30) for _ in range(months))
        return (
            sum(any(self.first_alert_time(runs, _HISTORY_DAYS) for runs in month) for month in each) / months
        )

    def median_runs_to_see_a_fall(self, repeats):
        """The fall comes at a random time of the week. A user's retries count as one run."""
        chance, delays = numpy.random.default_rng(1), []
        for day in chance.uniform(_HISTORY_DAYS, _HISTORY_DAYS + 7, repeats):
            (runs,) = self._replace(scores=1).draw_runs(chance, day + 500 / self.runs_a_day, day)
            fell_at, seen_at = (
                START + timedelta(days=day),
                self.first_alert_time(runs, day) or runs[-1].started_at,
            )
            delays.append(len({run.user_id for run in runs if fell_at <= run.started_at <= seen_at}))
        return float(numpy.median(delays))

    def days_with_a_false_alert(self, chance, days):
        """Simulates one score from its first run on, checked every two hours. Day 0 is a Monday."""
        (runs,) = self._replace(scores=1).draw_runs(chance, days)
        hours = range(2, 24 * days, 2)
        return {hour // 24 for hour in hours if self.has_an_alert_at(runs, START + timedelta(hours=hour))}


def print_rates(traffic, repeats):
    false, delay = (
        traffic.share_of_months_with_a_false_alert(repeats),
        traffic.median_runs_to_see_a_fall(repeats),
    )
    print(
        f"{traffic}: false in {false:.1%} of {repeats} months; a fall is seen after {delay} runs", flush=True
    )


def print_first_two_weeks(traffic):
    starts = [traffic.days_with_a_false_alert(numpy.random.default_rng(seed), 14) for seed in range(20)]
    print(
        f"{traffic}: of 20 starts, those with an alert on each day:",
        [sum(day in one for one in starts) for day in range(14)],
        flush=True,
    )


if __name__ == "__main__":
    for kind in KINDS:
        print_rates(Traffic(kind), 80)
    print_rates(Traffic("even", runs_a_day=1000), 20)
    for kind in ("hard nights", "hard weekends"):
        print_first_two_weeks(Traffic(kind))
