"""Tests whether some runs are worse than the rest. Higher values are better throughout."""

import numpy
from numpy.typing import NDArray
from scipy.special import logsumexp, ndtr, stdtrit

Floats = NDArray[numpy.float64]
Mask = NDArray[numpy.bool_]

_LEVELS = 256
_MOST_GRADES = 11
_TILTS = numpy.concatenate([-(steps := numpy.geomspace(1e-3, 60, 150)), [0], steps])


class Outcomes:
    """Holds each run's value and its unit. The unit is the run's task, or the run itself if it has no task."""

    def __init__(self, values: Floats, units: NDArray[numpy.intp]) -> None:
        self.values, self.units = values, units
        self._has_repeats = len(values) > units.max(initial=0) + 1
        self._likeness = _correlation_within_units(values, units) if self._has_repeats else 0
        distinct, self._levels = numpy.unique(values, return_inverse=True)
        if len(distinct) > _LEVELS:
            # The levels are finest at the ends, where the few values that skew a mean lie.
            places = (1 - numpy.cos(numpy.linspace(0, numpy.pi, _LEVELS))) / 2
            self._levels = numpy.searchsorted(numpy.quantile(values, places), values)

    def variance_inflation(self, inside: Mask, rest: Mask) -> float:
        """Returns the factor by which repeated tasks widen the variance of the gap between the two groups."""
        if not self._likeness:
            return 1
        weights = inside / inside.sum() - rest / rest.sum()
        together = (numpy.bincount(self.units, weights) ** 2).sum() / (weights**2).sum()
        return float(max(1 + self._likeness * (together - 1), 1))

    def gap_p_value(self, inside: Mask, rest: Mask) -> float:
        """Returns a two-sided p-value for `inside` having the lower mean, or 1 if its mean is not lower.

        It is the likelihood ratio of two tilts of their pooled values, which for a 0-or-1 score is the G-test. Unlike
        a t-test, it is not fooled by a few runs that all failed, nor by one huge cost.
        """
        if not (inside.any() and rest.any()) or self.values[inside].mean() >= self.values[rest].mean():
            return 1
        both = inside | rest
        pooled, levels = self.values[both], self._levels[both]
        counts = numpy.bincount(levels)
        means = numpy.bincount(levels, pooled)[counts > 0] / counts[counts > 0]
        centre, spread = pooled.mean(), pooled.std() or 1
        exponents = numpy.outer(_TILTS, (means - centre) / spread)
        cumulants = logsumexp(exponents, b=counts[counts > 0] / len(pooled), axis=1)
        ratio = sum(
            part.sum() * (_TILTS * (self.values[part].mean() - centre) / spread - cumulants).max()
            for part in (inside, rest)
        )
        return two_sided_p_value(numpy.sqrt(max(2 * ratio / self.variance_inflation(inside, rest), 0)))

    def gap_interval(self, inside: Mask, rest: Mask) -> tuple[float, float]:
        gap = self.values[inside].mean() - self.values[rest].mean()
        fewest = min(len(numpy.unique(self.units[part])) for part in (inside, rest))
        # The variance has a floor, because runs that all have one value would otherwise look certain.
        least = self.values.var() / inside.sum() ** 2
        variance = least + sum(self.values[part].var() / max(part.sum() - 1, 1) for part in (inside, rest))
        error = numpy.sqrt(variance * self.variance_inflation(inside, rest))
        margin = stdtrit(max(fewest - 1, 1), 0.975) * error
        # No gap between two pass rates is wider than 1, and the same goes for any other scale of few grades.
        widest = numpy.inf if len(numpy.unique(self._levels)) > _MOST_GRADES else numpy.ptp(self.values)
        return float(max(gap - margin, -widest)), float(min(gap + margin, widest))


def two_sided_p_value(z: float) -> float:
    return float(min(2 * ndtr(-z), 1))


def _correlation_within_units(values: Floats, units: NDArray[numpy.intp]) -> float:
    offsets, sizes = values - values.mean(), numpy.bincount(units)
    products = (numpy.bincount(units, offsets) ** 2).sum() - (offsets**2).sum()
    return float(numpy.clip(products / (sizes * (sizes - 1)).sum() / (values.var() or 1), 0, 1))
