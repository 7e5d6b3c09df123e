"""Computes agreement. This module imports NumPy, so import it only when needed."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy

from runscore_contracts.labels import BestThreshold, Counts, Match
from runscore_domain.labels.pairs import CELLS

DRAWS = 20_000
# The draws are seeded, so that the same labels give the same interval each time.
SEED = 0


def central_95_interval(draws: Any, estimate: float) -> tuple[float, float]:
    low, high = numpy.quantile(draws, [0.025, 0.975])
    return float(min(low, estimate)), float(max(high, estimate))


def _cohens_kappa(both: Any, first: Any, second: Any, neither: Any) -> Any:
    with numpy.errstate(divide="ignore", invalid="ignore"):
        spread = (both + first) * (first + neither) + (both + second) * (second + neither)
        return numpy.divide(2.0 * (both * neither - first * second), spread)


def measure_verdict_agreement(verdicts: Iterable[tuple[bool, bool]]) -> Match:
    """Kappa's interval comes from the four shares' posterior, as the usual formula gives none if nothing disagrees."""
    counted = Counter(verdicts)
    counts = {name: counted[cell] for cell, name in CELLS.items()}
    pairs, kappa = counted.total(), float(_cohens_kappa(*counts.values()))
    shares = numpy.random.default_rng(SEED).dirichlet(numpy.add(list(counts.values()), 0.5), DRAWS)
    draws = _cohens_kappa(*shares.T)
    is_known = bool(numpy.isfinite(kappa))
    return Match(
        pairs=pairs,
        counts=Counts(**counts),
        agreement=(counts["both_pass"] + counts["both_fail"]) / pairs if pairs else None,
        kappa=kappa if is_known else None,
        kappa_interval=central_95_interval(draws, kappa) if is_known else None,
    )


def best_threshold(scores: Sequence[float], passes: Sequence[bool]) -> BestThreshold | None:
    """Returns the threshold with the highest kappa, or None for a score with only two values."""
    values, places = numpy.unique(scores, return_inverse=True)
    if len(values) < 3 or len(set(passes)) < 2:
        return None
    good, bad = (
        numpy.bincount(places, weights)[::-1].cumsum()[::-1]
        for weights in (passes, numpy.logical_not(passes))
    )
    kappas = _cohens_kappa(good, bad, good[0] - good, bad[0] - bad)[1:]
    return BestThreshold(threshold=values[1 + kappas.argmax()], kappa=kappas.max())


def spearman_correlation(scores: Sequence[float], labels: Sequence[float]) -> float | None:
    """Returns None where both sides are a pass or a fail, or where one side never varies."""
    ranks, sizes = [], []
    for side in (scores, labels):
        _, places, counts = numpy.unique(side, return_inverse=True, return_counts=True)
        ranks.append((counts.cumsum() - counts / 2)[places])
        sizes.append(len(counts))
    return float(numpy.corrcoef(*ranks)[0, 1]) if min(sizes) > 1 and max(sizes) > 2 else None
