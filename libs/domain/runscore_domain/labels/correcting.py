"""Estimates what people would say of all the scored runs. It imports NumPy and SciPy, so import it only when needed."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Any

import numpy
from scipy.special import stdtrit

from runscore_contracts.labels import Corrected, CorrectedMean
from runscore_domain.labels import figures
from runscore_domain.labels.samples import (
    DrawnRun,
    VersionSample,
    runs_known_without_a_sample,
    unchecked_share,
)


@dataclass(frozen=True)
class Correction:
    """Each version is corrected by its own sample, and the versions are weighted by their sessions."""

    runs: Sequence[DrawnRun]
    samples: Sequence[VersionSample]
    threshold: float
    label_threshold: float
    unsampled_share: float
    """The share of the sessions that could not have been labelled, such as those that reviewers skip."""

    @cached_property
    def _checked(self) -> list[VersionSample]:
        return [one for one in self.samples if one.is_enough]

    @cached_property
    def _known(self) -> list[DrawnRun]:
        return runs_known_without_a_sample(self.runs, self.samples)

    @cached_property
    def _sessions(self) -> int:
        return sum(one.totals.sessions for one in self._checked) + len(self._known)

    def _widened(self, interval: tuple[float, float], ends: tuple[float, float]) -> tuple[float, float]:
        """The sessions of which nothing is known might all lie at either end of the scale."""
        known = (1 - self.unsampled_share) * (1 - unchecked_share(self.runs, self.samples))
        low, high = (known * bound + (1 - known) * end for bound, end in zip(interval, ends, strict=True))
        return min(low, interval[0]), max(high, interval[1])

    def _verdicts(self, sample: VersionSample) -> dict[int, tuple[bool, float]]:
        """Returns, by place, whether the version passes the run, and the share of its labels that do."""
        runs = {place: self.runs[place] for place in sample.places}
        return {
            place: (run.scores[sample.version] >= self.threshold, run.share_passing(self.label_threshold))
            for place, run in runs.items()
        }

    def pass_rate_under(self, sample: VersionSample) -> float:
        """Weights people's rates among the version's passes and among its fails by how many there are of each."""
        verdicts, rate = self._verdicts(sample).values(), 0.0
        for side, weight in ((True, sample.totals.pass_rate), (False, 1 - sample.totals.pass_rate)):
            shares = [share for passes, share in verdicts if passes == side]
            rate += weight * fmean(shares or [share for _, share in verdicts])
        return min(rate, 1)

    def pass_rate(self) -> Corrected:
        known_passes = sum(run.share_passing(self.label_threshold) for run in self._known)
        passes = known_passes + sum(one.totals.sessions * self.pass_rate_under(one) for one in self._checked)
        rate, draws = passes / self._sessions, (known_passes + self._draw_passes()) / self._sessions
        used = {place for one in self._checked for place in one.places}
        labels = len({id(run) for run in (*(self.runs[place] for place in used), *self._known)})
        interval = self._widened(figures.central_95_interval(draws, rate), (0, 1))
        return Corrected(rate=rate, interval=interval, labels=labels)

    def _draw_passes(self) -> Any:
        """Draws how many of the checked versions' sessions people would pass, by the Bayesian bootstrap.

        Each of people's rates is then a Beta(yes + ½, no + ½). A run has one random weight under all the versions that
        scored it, so that the same labels do not count as new evidence for each.
        """
        chance, verdicts = numpy.random.default_rng(figures.SEED), list(map(self._verdicts, self._checked))
        alike = Counter(tuple(own.get(place) for own in verdicts) for place in range(len(self.runs)))
        prior = chance.gamma(0.5, size=(2, 2, figures.DRAWS))
        # Its axes are the version, the score's verdict, people's verdict and the draw.
        weights = numpy.repeat(prior[numpy.newaxis], len(verdicts), axis=0)
        for by_version, runs in alike.items():
            weight = chance.gamma(runs, size=figures.DRAWS)
            for own, verdict in zip(weights, by_version, strict=True):
                if verdict:
                    own[int(verdict[0])] += numpy.outer([1 - verdict[1], verdict[1]], weight)
        rates, passes = weights[:, :, 1] / weights.sum(axis=2), numpy.zeros(figures.DRAWS)
        for (among_fails, among_passes), (_, totals, *_) in zip(rates, self._checked, strict=True):
            passes += (totals.sessions - totals.passes) * among_fails + totals.passes * among_passes
        return passes

    def label_mean(self, ends: tuple[float, float] | None) -> CorrectedMean:
        """Moves each version's mean label by how far its sample's scores are from all its scores (PPI++)."""
        grades = numpy.array([fmean(run.values) for run in self.runs])
        mean = sum(fmean(run.values) for run in self._known) / self._sessions
        # A run's errors under several versions add up, because they come from one label.
        errors, floor = numpy.zeros(len(grades)), 0.0
        for version, totals, places, _ in self._checked:
            scores, labels = (
                numpy.array([self.runs[place].scores[version] for place in places]),
                grades[places],
            )
            slope = numpy.cov(scores, labels)[0, 1] / scores.var(ddof=1) if numpy.ptp(scores) else 0
            weight, size, residuals = totals.sessions / self._sessions, len(places), labels - slope * scores
            mean += weight * (residuals.mean() + slope * totals.score_sum / totals.sessions)
            errors[places] += weight * (residuals - residuals.mean()) / numpy.sqrt(size * (size - 2))
            # The error has a floor, because labels that happen to fit exactly would otherwise look certain.
            floor += weight * (numpy.ptp(labels) or 1) / (2 * size)
        fewest = min((len(one.places) for one in self._checked), default=len(grades))
        margin = stdtrit(fewest - 2, 0.975) * numpy.sqrt(errors @ errors + floor**2)
        interval = self._widened((mean - margin, mean + margin), ends or (grades.min(), grades.max()))
        if ends:
            mean, *within = numpy.clip([mean, *interval], *ends)
            interval = within[0], within[1]
        return CorrectedMean(mean=mean, interval=interval)
