"""When a dashboard's figures are worth an alert. Each rule gives the score's key, or None, and a sentence."""

from collections.abc import Collection, Iterator

from runscore_contracts.analysis import Aggregate, Comparison
from runscore_domain.dashboards import Display

CLEAR_CHECKS_TO_END = 3
"""An alert ends only after several clear checks, so that a score on the line does not set it off again and again."""

_FEWEST_FOR_A_MEAN = 5
_FEWEST_FAILURES = 3
_FAILING_SHARE = 0.2

Found = Iterator[tuple[str | None, str]]


def _is_featured(key: str, display: Display) -> bool:
    return not display.featured_keys or key in display.featured_keys


def in_the_red(window: Aggregate, display: Display, unbounded_keys: Collection[str]) -> Found:
    for stat in window.score_stats:
        bounds = display.bounds(stat.key, is_unit=stat.key not in unbounded_keys)
        counts = _is_featured(stat.key, display) and stat.count >= _FEWEST_FOR_A_MEAN
        if counts and bounds and not display.reaches(stat.key, stat.avg, bounds[1]):
            mean = f"{stat.key} averages {stat.avg:.3g} over {stat.count:,} evaluations"
            yield stat.key, f"{mean}, past its threshold of {bounds[1]:g}"


def clearly_worse(windows: Comparison, display: Display) -> Found:
    for score in windows.scores:
        worse = "better" if display.lower_is_better(score.key) else "worse"
        if score.verdict == worse and _is_featured(score.key, display):
            change = f"{score.baseline.avg:.3g} to {score.candidate.avg:.3g}"
            yield score.key, f"{score.key} is clearly worse than in the previous window: {change}"


def failing(last_hour: Aggregate) -> Found:
    failed = last_hour.total - last_hour.status_counts.done
    if failed >= max(_FEWEST_FAILURES, _FAILING_SHARE * last_hour.total):
        yield None, f"{failed:,} of {last_hour.total:,} evaluations failed in the last hour"
