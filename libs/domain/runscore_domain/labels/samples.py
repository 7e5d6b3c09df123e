"""Decides which random labels stand for each evaluator version's sessions, or why none can."""

import math
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from datetime import datetime
from statistics import fmean
from typing import NamedTuple

from runscore_contracts.figures import format_percent
from runscore_contracts.labels import Uncorrected, UncorrectedReason

FEWEST_RANDOM = 20
MOST_UNCHECKED_SHARE = 0.1
"""Up to this share of the sessions may be of versions with too few labels. They widen the interval by their share."""

# The runs have changed since a draw if the later ones move the score's pass rate this far, and not by chance.
_LEAST_DRIFT = 0.03
_DRIFT_DEVIATIONS = 3.3
_PICKED_DEVIATIONS = 2.0

Version = str | None


class DrawnRun(NamedTuple):
    """A scored session that was drawn at random and labelled."""

    values: list[float]
    drawn_at: datetime
    scores: dict[Version, float]
    """The newest score under each version, whether or not a later result has superseded it."""
    counted_versions: frozenset[Version]
    """The version of the result that counts in the slice. It is empty if that result is a failure."""

    def share_passing(self, label_threshold: float) -> float:
        return fmean(value >= label_threshold for value in self.values)


class ScoredTotals(NamedTuple):
    sessions: int = 0
    passes: int = 0
    score_sum: float = 0

    @classmethod
    def added(cls, parts: Iterable["ScoredTotals"]) -> "ScoredTotals":
        return cls(*map(sum, zip(*parts, strict=True)))

    @property
    def pass_rate(self) -> float:
        return self.passes / self.sessions


TotalsByVersionAndPeriod = dict[Version, dict[int, ScoredTotals]]
"""A session's period is the number of `draw_times` that had passed when it came."""


class VersionSample(NamedTuple):
    version: Version
    totals: ScoredTotals
    places: list[int]
    """These are the places, among the drawn runs, of those that stand for the version's sessions."""
    rate_at_last_draw: float | None = None
    """The score's pass rate at the last draw that was set aside because the runs have changed since."""

    @property
    def is_enough(self) -> bool:
        return len(self.places) >= FEWEST_RANDOM

    @property
    def name(self) -> str:
        return f"version {self.version[:60]}" if self.version else "the unnamed version"


def draw_times(runs: Iterable[DrawnRun]) -> list[datetime]:
    """Returns the time of the last draw in each hour that had any, in order."""
    in_order = sorted(run.drawn_at for run in runs)
    return list({at.replace(minute=0, second=0, microsecond=0): at for at in in_order}.values())


def choose_samples(
    runs: Sequence[DrawnRun], scored: TotalsByVersionAndPeriod, label_threshold: float
) -> list[VersionSample]:
    """Returns a sample for each version, the commonest version first."""
    times, found = draw_times(runs), []
    sessions = sum(part.sessions for periods in scored.values() for part in periods.values())
    for version, periods in scored.items():
        totals, outdated = ScoredTotals.added(periods.values()), _outdated_draws(periods, len(times))
        draws = {
            place: bisect_left(times, run.drawn_at) for place, run in enumerate(runs) if version in run.scores
        }
        places = [place for place, draw in draws.items() if draw not in outdated]
        its_own = [place for place in places if version in runs[place].counted_versions]
        if _were_others_picked_out(runs, places, its_own, totals.sessions / sessions, label_threshold):
            places = its_own
        set_aside = [draw for draw in draws.values() if draw in outdated]
        found.append(VersionSample(version, totals, places, outdated[max(set_aside)] if set_aside else None))
    return sorted(found, key=lambda one: (-one.totals.sessions, one.version or ""))


def _deviations_apart(first: tuple[float, int], second: tuple[float, int]) -> float:
    """Returns how many standard deviations lie between two shares. A share is a part and its whole."""
    if not (first[1] and second[1]):
        return 0
    pooled = (first[0] + second[0]) / (first[1] + second[1])
    variance = pooled * (1 - pooled) * (1 / first[1] + 1 / second[1])
    return abs(first[0] / first[1] - second[0] / second[1]) / math.sqrt(variance) if variance > 0 else 0


def _outdated_draws(periods: dict[int, ScoredTotals], draws: int) -> dict[int, float]:
    """Returns the score's pass rate at each draw after which that rate has clearly moved.

    How often a pass is deserved depends on how good the runs are, so such a draw says little of today's runs.
    """
    whole, earlier, found = ScoredTotals.added(periods.values()), ScoredTotals(), {}
    for draw in range(draws):
        earlier = ScoredTotals.added([earlier, periods.get(draw, ScoredTotals())])
        later = whole.passes - earlier.passes, whole.sessions - earlier.sessions
        is_clear = _deviations_apart((earlier.passes, earlier.sessions), later) > _DRIFT_DEVIATIONS
        if is_clear and abs(earlier.pass_rate - whole.pass_rate) >= _LEAST_DRIFT:
            found[draw] = earlier.pass_rate
    return found


def _were_others_picked_out(
    runs: Sequence[DrawnRun], places: list[int], its_own: list[int], share: float, label_threshold: float
) -> bool:
    """Whether the labelled runs that have left a version are unlike those that stay, as when one release is re-scored.

    Runs that were re-scored because they had labels still stand for the version. Far fewer then stay than its share.
    """
    expected = share * len(places)
    if len(its_own) < expected - _PICKED_DEVIATIONS * math.sqrt(expected * (1 - share)):
        return False
    staying, leaving = (
        (sum(runs[place].share_passing(label_threshold) for place in group), len(group))
        for group in (its_own, set(places) - set(its_own))
    )
    return _deviations_apart(staying, leaving) > _PICKED_DEVIATIONS


def runs_known_without_a_sample(runs: Sequence[DrawnRun], samples: Sequence[VersionSample]) -> list[DrawnRun]:
    """Returns the labelled sessions of the versions that have too few labels. Each counts as itself alone."""
    unchecked = {one.version for one in samples if not one.is_enough}
    return [run for run in runs if run.counted_versions & unchecked]


def unchecked_share(runs: Sequence[DrawnRun], samples: Sequence[VersionSample]) -> float:
    """Returns the share of the sessions of which the labels say nothing."""
    unchecked = sum(one.totals.sessions for one in samples if not one.is_enough)
    unknown = max(unchecked - len(runs_known_without_a_sample(runs, samples)), 0)
    return unknown / sum(one.totals.sessions for one in samples)


def why_uncorrected(
    runs: Sequence[DrawnRun], samples: Sequence[VersionSample], *, has_other_draws: bool
) -> Uncorrected | None:
    if len(runs) >= FEWEST_RANDOM and not samples:
        detail = "The latest scoring gave no run of this slice a score."
        return Uncorrected(reason=UncorrectedReason.NO_SCORES, detail=detail, fix="Score the runs again.")
    if len(runs) < FEWEST_RANDOM:
        detail = (
            f"A corrected rate needs {FEWEST_RANDOM} scored runs that were drawn at random from this slice"
            f" or a wider one, and has {len(runs)}."
        )
        if not has_other_draws:
            return Uncorrected(
                reason=UncorrectedReason.FEW_LABELS, detail=detail, fix="Review some runs at random."
            )
        detail += (
            " Others were drawn from a narrower slice, or while the evaluator scored fewer kinds of run."
        )
        fix = "Review some runs of this slice at random, or choose the narrower slice."
        return Uncorrected(reason=UncorrectedReason.NARROWER_DRAW, detail=detail, fix=fix)
    if unchecked_share(runs, samples) <= MOST_UNCHECKED_SHARE:
        return None
    lacking = next(one for one in samples if not one.is_enough)
    if lacking.rate_at_last_draw is not None:
        then, now = map(format_percent, (lacking.rate_at_last_draw, lacking.totals.pass_rate))
        detail = f"The runs have changed since the labels were drawn: the score's pass rate went from {then} to {now}."
        return Uncorrected(
            reason=UncorrectedReason.RUNS_CHANGED, detail=detail, fix="Review some more runs at random."
        )
    share = format_percent(lacking.totals.sessions / sum(one.totals.sessions for one in samples))
    detail = (
        f"{share} of the scores are by {lacking.name} of the evaluator. It needs {FEWEST_RANDOM} random labels"
        f" on runs that it scored, and has {len(lacking.places)}."
    )
    fix = (
        "If that is the present version, score the labelled runs again. Otherwise review more runs at random."
    )
    return Uncorrected(reason=UncorrectedReason.UNCHECKED_VERSION, detail=detail, fix=fix)
