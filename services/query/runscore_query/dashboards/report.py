"""A dashboard's figures. They come from the aggregate that the API serves, over the same filters."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

from runscore_contracts.analysis import Aggregate, Bucket, ScoreStats
from runscore_contracts.evaluators import DEFAULT_EVALUATOR
from runscore_contracts.times import format_time
from runscore_domain import buckets
from runscore_domain.dashboards import Dashboard
from runscore_domain.filters import AggregateQuery
from runscore_query.web import charts
from runscore_query.web.charts import Scale
from runscore_query.web.grading import Grader
from runscore_query.web.url_filters import url_of
from runscore_store.analysis.sums import Cell

_UNASKED_SCORES = 6
_INSTANT = timedelta(microseconds=1)


class Point(NamedTuple):
    x: float
    y: float
    bucket: Bucket
    url: str


@dataclass(frozen=True)
class Report:
    board: Dashboard
    query: AggregateQuery
    now: Aggregate
    cells: dict[str, list[Cell]]
    before: Aggregate | None
    grader: Grader

    @property
    def keys(self) -> list[str]:
        commonest = sorted(self.now.score_stats, key=lambda stat: -stat.count)[:_UNASKED_SCORES]
        return self.query.featured_keys or sorted(stat.key for stat in commonest)

    @property
    def failed(self) -> int:
        return self.now.total - self.now.status_counts.done

    def failed_for(self, key: str, *, previous: bool = False) -> int:
        """Of the evaluator whose score it is."""
        period = self.before if previous and self.before else self.now
        evaluator = key.partition("/")[0] if "/" in key else DEFAULT_EVALUATOR
        counts = period.evaluators.get(evaluator) or period.evaluators.get(DEFAULT_EVALUATOR)
        return (
            counts.error + counts.timeout
            if counts and (evaluator in period.evaluators or self.stats(key))
            else 0
        )

    @property
    def bucket_width(self) -> timedelta:
        return buckets.WIDTHS[self.now.timeline.bucket_unit]

    def stats(self, key: str, *, previous: bool = False) -> ScoreStats | None:
        period = self.before if previous else self.now
        return next((stat for stat in period.score_stats if stat.key == key), None) if period else None

    def value_scale(self, key: str) -> Scale:
        stats = self.stats(key)
        return Scale.around([stats.min, stats.max] if stats else [], unit=self.grader.is_unit(key))

    def distribution(self, key: str) -> list[int]:
        """How many values lie in each tenth of the scale. The last tenth includes its top."""
        scale, counts = self.value_scale(key), [0] * 10
        for cell in self.cells[key]:
            counts[min(int(scale.height(cell.low, digits=9) // 10), 9)] += cell.size
        return counts

    def trend_scale(self, key: str) -> Scale:
        means = [*_means(self.now, key), *_means(self.before, key)]
        return Scale.around([mean for mean in means if mean is not None], unit=self.grader.is_unit(key))

    def line(self, key: str, *, previous: bool = False) -> str:
        return charts.polyline(_means(self.before if previous else self.now, key), self.trend_scale(key))

    def points(self, key: str) -> Iterator[Point]:
        """Each leads to the sessions of its bucket that scored no better than its average."""
        timeline, scale = self.now.timeline.buckets, self.trend_scale(key)
        for index, bucket in enumerate(timeline):
            if (mean := bucket.scores.get(key)) is not None:
                url = self._no_better_than(key, mean, *self._span_of(bucket))
                yield Point(charts.across(index, len(timeline)), 100 - scale.height(mean), bucket, url)

    def _span_of(self, bucket: Bucket) -> tuple[datetime, datetime]:
        """The window cuts the first and the last bucket short."""
        start, end = bucket.ts, bucket.ts + self.bucket_width - _INSTANT
        return max(start, self.query.ts_from or start), min(end, self.query.ts_to or end)

    def hours_in(self, bucket: Bucket) -> float:
        """At least a tenth of a bucket, so that one session in a sliver does not dwarf the rest."""
        start, end = self._span_of(bucket)
        return max(end - start + _INSTANT, self.bucket_width / 10) / timedelta(hours=1)

    def sessions_url(self, **instead: str) -> str:
        """The very slice behind the figures: its times are fixed, so it does not roll on."""
        pairs = [pair for pair in self._slice(self.query.ts_from, self.query.ts_to) if pair[0] not in instead]
        return url_of("/sessions", [*pairs, *instead.items()])

    def worst_url(self, key: str, mean: float) -> str:
        return self._no_better_than(key, mean, self.query.ts_from, self.query.ts_to)

    def _no_better_than(self, key: str, value: float, start: datetime | None, end: datetime | None) -> str:
        worse = f"{key}:{value!r}.." if self.grader.lower_is_better(key) else f"{key}:..{value!r}"
        return url_of("/sessions", [*self._slice(start, end), ("score_filters", worse)])

    def _slice(self, start: datetime | None, end: datetime | None) -> list[tuple[str, str]]:
        saved = self.board.definition.filters.as_query()
        pairs = [(name, value) for name, values in saved.items() for value in values]
        pairs += [(name, format_time(time)) for name, time in (("ts_from", start), ("ts_to", end)) if time]
        return [*pairs, ("evaluated", "latest" if self.query.latest_per_session else "any")]


def _means(period: Aggregate | None, key: str) -> list[float | None]:
    return [bucket.scores.get(key) for bucket in period.timeline.buckets] if period else []
