"""Picks the findings: a quick screen of every condition and pair, and then exact tests of the likeliest."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any, Literal, NamedTuple

import numpy
from numpy.typing import NDArray

from runscore_domain.causes.evidence import Floats, Mask, Outcomes, two_sided_p_value

FindingKind = Literal["worse", "got_worse", "more_common"]

FEWEST = 5
ALPHA = 0.05

_FEWEST_IN_A_PAIR = 10
_MOST_PAIRED = 100
_MOST_TESTED = 25
_MOST_FINDINGS = 5
_WORTH_TESTING = 2.5
_CLEARLY_BAD = 3.5
_NEARLY_ALL = 0.9
_RUNS_AT_ONCE = 20_000


class FoundSlice(NamedTuple):
    kind: FindingKind
    conditions: tuple[int, ...]
    runs: Mask
    p_value: float


class _SliceTotals(NamedTuple):
    """Holds the sizes and the sums of many slices, with one row for each side."""

    sizes: Floats
    sums: Floats

    def select_slices(self, *index: Any) -> "_SliceTotals":
        return _SliceTotals(self.sizes[:, *index], self.sums[:, *index])

    def subtract_totals(self, part: "_SliceTotals") -> "_SliceTotals":
        return _SliceTotals(self.sizes - part.sizes, self.sums - part.sums)

    @property
    def slice_means(self) -> Floats:
        return self.sums / self.sizes


class _Lead(NamedTuple):
    held: float
    kind: FindingKind
    conditions: tuple[int, ...]
    tried: int
    bad_ones: int


class FindingSearch:
    """`members` has each condition's runs.

    The search explains a change if given `is_candidate`, and else the spread. Its tests read only the runs that
    `is_counted` marks, which leaves out those that repeat a request.
    """

    def __init__(
        self,
        outcomes: Outcomes,
        members: Sequence[NDArray[numpy.intp]],
        is_candidate: Mask | None,
        is_counted: Mask,
    ) -> None:
        values = outcomes.values
        self._outcomes, self._members, self._everyone = outcomes, members, numpy.ones(len(values), bool)
        self._sides = [self._everyone] if is_candidate is None else [~is_candidate, is_candidate]
        self._kinds: tuple[FindingKind, ...] = (
            ("worse",) if is_candidate is None else ("got_worse", "more_common")
        )
        centred = values - sum(side * values[side].mean() for side in self._sides)
        # Each value is centred on its own side's mean, or a fall everywhere would make whatever grew look bad.
        self._centred = outcomes if is_candidate is None else Outcomes(centred, outcomes.units)
        self._scores = centred / (centred.std() or 1)
        self._is_an_amount = values.max() <= 0 and len(numpy.unique(values)) > 2
        self._is_counted = is_counted
        self.tried = 0

    def find_slices(self, may_pair: Callable[[int, int], bool]) -> list[FoundSlice]:
        sided = [one for one in range(len(self._members)) if self._is_on_one_side_only(one)]
        with numpy.errstate(divide="ignore", invalid="ignore"):
            leads = self._screen_conditions_and_pairs(
                lambda first, second: not {first, second} & set(sided) and may_pair(first, second)
            )
        found: list[FoundSlice] = []
        unsided = [lead for lead in sorted(leads, reverse=True) if lead.conditions[0] not in sided]
        tested = [self._finding_if_significant(lead) for lead in unsided]
        for one in self._most_specific_findings([one for one in tested if one]):
            if len(found) < _MOST_FINDINGS and self._does_add_to_earlier_findings(one, found):
                found.append(one)
        return [*found, *islice(self._findings_that_came_with_change(sided), 2)]

    def _is_on_one_side_only(self, condition: int) -> bool:
        """Is true if nearly all of one side has the condition, and nearly none of the other side has it."""
        shares = [side[self._members[condition]].sum() / side.sum() for side in self._sides]
        return bool(max(shares) > _NEARLY_ALL and min(shares) < 1 - _NEARLY_ALL)

    def _findings_that_came_with_change(self, sided: list[int]) -> Iterator[FoundSlice]:
        """No run tells these conditions apart from whatever else changed, so their findings come last."""
        for one in sided:
            runs, (old, new) = (
                self._mask_of_runs_meeting(one),
                (side & self._is_counted for side in self._sides),
            )
            p_value = len(self._members) * self._outcomes.gap_p_value(runs & new, ~runs & old)
            if (runs & new).sum() > new.sum() / 2 and p_value < ALPHA:
                yield FoundSlice("more_common", (one,), runs, p_value)

    def _mask_of_runs_meeting(self, *conditions: int) -> Mask:
        counts = sum(numpy.bincount(self._members[one], minlength=len(self._everyone)) for one in conditions)
        return numpy.equal(counts, len(conditions))

    def _screen_conditions_and_pairs(self, may_pair: Callable[[int, int], bool]) -> list[_Lead]:
        weights = numpy.array([*self._sides, *(side * self._scores for side in self._sides)])
        whole = _SliceTotals(*numpy.split(weights.sum(axis=1)[:, None], 2))
        totals = numpy.array([weights[:, runs].sum(axis=1) for runs in self._members])
        singles = _SliceTotals(*numpy.split(totals.T, 2))
        leads = self._screen_for_leads(singles, whole, [(one,) for one in range(len(self._members))], [])

        sizes = singles.sizes.sum(axis=0)
        paired = numpy.sort(numpy.argsort(-sizes, kind="stable")[:_MOST_PAIRED])
        first, second = numpy.triu_indices(len(paired), 1)
        pairs = self._totals_for_every_pair(paired, weights).select_slices(first, second)
        first, second = paired[first], paired[second]
        shared = pairs.sizes.sum(axis=0)
        smaller = numpy.minimum(sizes[first], sizes[second])
        is_new = (shared >= _FEWEST_IN_A_PAIR) & (shared <= smaller - FEWEST)
        kept = [place for place in numpy.flatnonzero(is_new) if may_pair(first[place], second[place])]
        named = [(int(first[place]), int(second[place])) for place in kept]
        parents = [singles.select_slices(first[kept]), singles.select_slices(second[kept])]
        return leads + self._screen_for_leads(pairs.select_slices(kept), whole, named, parents)

    def _totals_for_every_pair(self, conditions: NDArray[numpy.intp], weights: Floats) -> _SliceTotals:
        table = numpy.zeros((len(conditions), len(self._everyone)), bool)
        for row, one in zip(table, conditions, strict=True):
            row[self._members[one]] = True
        crossed = numpy.zeros((len(weights), len(conditions), len(conditions)))
        for start in range(0, len(self._everyone), _RUNS_AT_ONCE):
            some = table[:, start : start + _RUNS_AT_ONCE].astype(numpy.float32)
            their_weights = weights[:, start : start + _RUNS_AT_ONCE].astype(numpy.float32)
            for total, weight in zip(crossed, their_weights, strict=True):
                total += (some * weight) @ some.T if weight.any() else 0
        return _SliceTotals(*numpy.split(crossed, 2))

    def _screen_for_leads(
        self,
        slices: _SliceTotals,
        whole: _SliceTotals,
        named: Sequence[tuple[int, ...]],
        parents: list[_SliceTotals],
    ) -> list[_Lead]:
        """Screens one family of slices. A pair must also stand out within each of its two conditions."""
        self.tried += len(named)
        shortfalls = -slices.sums / whole.sizes
        held = shortfalls[-1] - (shortfalls[0] if len(self._sides) > 1 else 0)
        leads = []
        for kind in self._kinds:
            strengths = [_rough_z_scores(kind, slices, around) for around in (whole, *parents)]
            is_likely = (numpy.min(strengths, axis=0) > _WORTH_TESTING) & (slices.sizes[-1] >= FEWEST)
            bad_ones = max(int((is_likely & (strengths[0] > _CLEARLY_BAD)).sum()), 1)
            if kind == "more_common":
                is_likely &= _share_growth_z_scores(slices, whole) > _WORTH_TESTING
            likely = numpy.flatnonzero(is_likely).tolist()
            likeliest = sorted(likely, key=lambda place: -held[place])[:_MOST_TESTED]
            leads += [_Lead(held[place], kind, named[place], len(named), bad_ones) for place in likeliest]
        return leads

    def _stand_out_p_value(self, kind: FindingKind, runs: Mask, around: Mask) -> float:
        """Returns the p-value for `runs` standing out in this way among the runs of `around`."""
        inside, rest = runs & around & self._is_counted, ~runs & around & self._is_counted
        if kind != "got_worse":
            return self._centred.gap_p_value(inside, rest)
        (old, new), outcomes = self._sides, self._outcomes
        if min((part & side).sum() for part in (inside, rest) for side in (old, new)) < FEWEST:
            return 1
        changes = [
            outcomes.values[part & new].mean() - outcomes.values[part & old].mean() for part in (inside, rest)
        ]
        if self._is_an_amount and (rest_was := outcomes.values[rest & old].mean()):
            # Where every cost doubles, the dear runs rise by more dollars, and are no more to blame.
            changes[1] = min(changes[1], changes[1] * outcomes.values[inside & old].mean() / rest_was)
        # A few runs that happen to be alike are no surer for it.
        variances = (
            sum(
                max(outcomes.values[part & side].var(), outcomes.values[side].var()) / (part & side).sum()
                for side in self._sides
            )
            * outcomes.variance_inflation(part & new, part & old)
            for part in (inside, rest)
        )
        error = numpy.sqrt(sum(variances))
        fell_more = two_sided_p_value((changes[1] - changes[0]) / (error or 1e-300))
        return max(fell_more, outcomes.gap_p_value(inside & new, inside & old))

    def _finding_if_significant(self, lead: _Lead) -> FoundSlice | None:
        runs = self._mask_of_runs_meeting(*lead.conditions)
        if (runs & self._is_counted & self._sides[-1]).sum() < FEWEST:
            return None
        p_value = lead.tried * self._stand_out_p_value(lead.kind, runs, self._everyone)
        if lead.kind == "more_common" and p_value < ALPHA:
            # Only a bad slice can be such a finding, so only the bad ones count as tried here.
            absence = Outcomes(numpy.where(runs, 0.0, 1.0), self._outcomes.units)
            old, new = (side & self._is_counted for side in self._sides)
            p_value = max(p_value, lead.bad_ones * absence.gap_p_value(new, old))
        parents = lead.conditions if len(lead.conditions) > 1 else ()
        within = (
            lead.tried * self._stand_out_p_value(lead.kind, runs, self._mask_of_runs_meeting(one))
            for one in parents
        )
        if p_value >= ALPHA or any(chance >= ALPHA for chance in within):
            return None
        return FoundSlice(lead.kind, lead.conditions, runs, p_value)

    def _is_significant_within(self, kind: FindingKind, runs: Mask, around: Mask) -> bool:
        return len(self._members) * self._stand_out_p_value(kind, runs, around) < ALPHA

    def _most_specific_findings(self, found: list[FoundSlice]) -> Iterator[FoundSlice]:
        """Leaves out a finding that is bad only because it contains another finding."""
        for one in found:
            within = (
                other
                for other in found
                if _is_mostly_within(other.runs, one.runs) and not _is_mostly_within(one.runs, other.runs)
            )
            if not any(
                self._is_significant_within(other.kind, other.runs, one.runs)
                and not self._is_significant_within(one.kind, one.runs, ~other.runs)
                for other in within
            ):
                yield one

    def _does_add_to_earlier_findings(self, one: FoundSlice, earlier: list[FoundSlice]) -> bool:
        """A finding must be clearly worse within earlier ones that contain it, or else keep half its gap outside
        them.
        """
        if holding := [other for other in earlier if _is_mostly_within(one.runs, other.runs, 0.75)]:
            return all(self._is_significant_within(one.kind, one.runs, other.runs) for other in holding)
        apart = ~numpy.any([other.runs for other in earlier], axis=0) if earlier else self._everyone
        return self._gap_to_other_runs(one, apart) > self._gap_to_other_runs(one, self._everyone) / 2

    def _gap_to_other_runs(self, one: FoundSlice, around: Mask) -> float:
        """For a slice that got worse, this is its gap in the candidate less its gap in the baseline."""
        gaps = []
        for side in self._sides if one.kind == "got_worse" else [self._everyone]:
            inside, rest = (self._scores[part & around & side] for part in (one.runs, ~one.runs))
            if min(len(inside), len(rest)) < FEWEST:
                return 0
            gaps.append(rest.mean() - inside.mean())
        return float(gaps[-1] - sum(gaps[:-1]))


def _is_mostly_within(inner: Mask, outer: Mask, share: float = _NEARLY_ALL) -> bool:
    return bool(numpy.count_nonzero(inner & outer) > share * numpy.count_nonzero(inner))


def _rough_z_scores(kind: FindingKind, slices: _SliceTotals, around: _SliceTotals) -> Floats:
    """The z-scores take the runs for independent, and the values for normal."""
    rest = around.subtract_totals(slices)
    if kind == "got_worse":
        gaps = rest.slice_means - slices.slice_means
        z = (gaps[1] - gaps[0]) / numpy.sqrt((1 / slices.sizes + 1 / rest.sizes).sum(axis=0))
    else:
        size, rest_size = slices.sizes.sum(axis=0), rest.sizes.sum(axis=0)
        gap = rest.sums.sum(axis=0) / rest_size - slices.sums.sum(axis=0) / size
        z = gap / numpy.sqrt(1 / size + 1 / rest_size)
    return numpy.where(numpy.isfinite(z), z, 0)


def _share_growth_z_scores(slices: _SliceTotals, whole: _SliceTotals) -> Floats:
    shares, overall = slices.sizes / whole.sizes, slices.sizes.sum(axis=0) / whole.sizes.sum()
    z: Floats = (shares[1] - shares[0]) / numpy.sqrt(overall * (1 - overall) * (1 / whole.sizes).sum())
    return z
