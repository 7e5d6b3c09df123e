"""A dashboard's figures. They come from the aggregate that the API serves, over the same filters."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

from runscore_contracts.analysis import Aggregate, Bucket, CategoryStats, ScoreStats
from runscore_contracts.dashboards import Dashboard
from runscore_contracts.queries.lists import worst_first_sort
from runscore_contracts.reading import Tone
from runscore_contracts.states import EvaluationStatus
from runscore_domain import buckets
from runscore_query.web import charts
from runscore_query.web.charts import Scale
from runscore_query.web.grading import Grader
from runscore_store.reports.aggregate import AggregateReport
from runscore_store.reports.cells import Cell
from runscore_store.slicing.slice import Slice

_UNASKED_SCORES = 6
# A key that is this much rarer than the commonest is shown only if it is featured.
_RARER_TIMES = 200
_INSTANT = timedelta(microseconds=1)


class TrendPoint(NamedTuple):
    x: float
    y: float
    bucket: Bucket
    url: str


class DistributionBar(NamedTuple):
    size: int
    url: str = ""
    tone: Tone = "plain"


@dataclass(frozen=True)
class DashboardReport:
    board: Dashboard
    featured_keys: list[str]
    """Those that the viewer may read."""
    window: AggregateReport
    previous: AggregateReport | None
    grader: Grader
    as_of: datetime
    releases: dict[str, datetime]
    """When each was first seen."""
    deleted_evaluators: list[str]
    """The dashboard's filters still name them."""

    @property
    def slice(self) -> Slice:
        """Its times are fixed, so a link to it does not roll on."""
        return self.window.slice

    @property
    def figures(self) -> Aggregate:
        return self.window.figures

    @property
    def previous_figures(self) -> Aggregate | None:
        return self.previous.figures if self.previous else None

    @property
    def shown_keys(self) -> list[str]:
        commonest = sorted(self.figures.score_stats, key=lambda stat: -stat.count)[:_UNASKED_SCORES]
        usual = [stat.key for stat in commonest if stat.count * _RARER_TIMES >= commonest[0].count]
        return self.featured_keys or sorted(usual)

    @property
    def hidden_score_count(self) -> int:
        numbers = {stat.key for stat in self.figures.score_stats} - set(self.shown_keys)
        categories = len(self.figures.category_stats) - len(self.categories)
        return len(numbers) + categories + self.figures.keys_left_out

    @property
    def categories(self) -> list[CategoryStats]:
        return sorted(self.figures.category_stats, key=lambda one: -one.count)[:_UNASKED_SCORES]

    @property
    def release_marks(self) -> list[tuple[str, float]]:
        """Each release that began within the timeline, and how far across."""
        timeline = self.figures.timeline.buckets
        length = len(timeline) * self.bucket_width
        start = self.slice.filter.ts_from or timeline[0].ts
        begun = {name: at for name, at in self.releases.items() if at >= start}
        marks = ((name, 100 * ((at - timeline[0].ts) / length)) for name, at in begun.items())
        return [(name, round(x, 2)) for name, x in marks if x <= 100]

    def count_failed(self, key: str, bucket: Bucket | None = None, *, previous: bool = False) -> int:
        """Counts the failures of the evaluator whose score it is."""
        counts = (self.previous if previous and self.previous else self.window).counts
        its_own = (one for one in counts if one.evaluator == self.slice.evaluator_of(key))
        failed = (one for one in its_own if one.status != EvaluationStatus.DONE)
        return sum(one.size for one in failed if bucket is None or one.bucket == bucket.ts)

    @property
    def bucket_width(self) -> timedelta:
        return buckets.WIDTHS[self.figures.timeline.bucket_unit]

    def stats_for(self, key: str, *, previous: bool = False) -> ScoreStats | None:
        period = self.previous_figures if previous else self.figures
        return next((stat for stat in period.score_stats if stat.key == key), None) if period else None

    def value_scale(self, key: str) -> Scale:
        stats = self.stats_for(key)
        return Scale.spanning([stats.min, stats.max] if stats else [], self.grader.scale(key))

    def distribution_bars(self, key: str) -> list[DistributionBar]:
        """The values in each tenth of the scale. The last tenth includes its top."""
        scale = self.value_scale(key)
        tenths: list[list[Cell]] = [[] for _ in range(10)]
        for cell in self.window.cells[key]:
            tenths[min(int(scale.percent_of_scale(cell.low, digits=9) // 10), 9)].append(cell)
        return [self._bar(key, Cell.merged(cells)) if cells else DistributionBar(0) for cells in tenths]

    def _bar(self, key: str, cell: Cell) -> DistributionBar:
        """It has a colour only if all of its values have that one."""
        low, high = self.grader.tone(key, cell.low), self.grader.tone(key, cell.high)
        return DistributionBar(
            cell.size, self.values_url(self.slice, key, cell.low, cell.high), low if low == high else "plain"
        )

    def trend_scale(self, key: str) -> Scale:
        means = [*_mean_per_bucket(self.figures, key), *_mean_per_bucket(self.previous_figures, key)]
        return Scale.spanning([mean for mean in means if mean is not None], self.grader.scale(key))

    def trend_polyline(self, key: str, *, previous: bool = False) -> str:
        return charts.polyline_points(
            _mean_per_bucket(self.previous_figures if previous else self.figures, key), self.trend_scale(key)
        )

    def trend_points(self, key: str) -> Iterator[TrendPoint]:
        """Each leads to the sessions that it averages."""
        timeline, scale = self.figures.timeline.buckets, self.trend_scale(key)
        for index, bucket in enumerate(timeline):
            if (mean := bucket.scores.get(key)) is not None:
                x, y = charts.bucket_middle_percent(index, len(timeline)), 100 - scale.percent_of_scale(mean)
                yield TrendPoint(x, y, bucket, self.values_url(self.slice_of(bucket), key))

    def _span_of(self, bucket: Bucket) -> tuple[datetime, datetime]:
        """The window cuts the first and the last bucket short."""
        start, end = bucket.ts, bucket.ts + self.bucket_width - _INSTANT
        return max(start, self.slice.filter.ts_from or start), min(end, self.slice.filter.ts_to or end)

    def hours_in(self, bucket: Bucket) -> float:
        """At least a tenth of a bucket, so that one session in a sliver does not dwarf the rest."""
        start, end = self._span_of(bucket)
        return max(end - start + _INSTANT, self.bucket_width / 10) / timedelta(hours=1)

    def slice_of(self, bucket: Bucket) -> Slice:
        start, end = self._span_of(bucket)
        return self.slice.with_filters(ts_from=start, ts_to=end)

    def values_url(self, slice: Slice, key: str, low: object = "", high: object = "") -> str:
        """Returns the address of a list with a row for each of a measure's values in a range, the worst first."""
        narrowed = slice.for_measure(key).in_range(key, low, high)
        sort = worst_first_sort(key, lower_is_better=self.grader.lower_is_better(key))
        return narrowed.results_url(sort=sort) if slice.evaluator_of(key) else narrowed.url(sort=sort)


def _mean_per_bucket(period: Aggregate | None, key: str) -> list[float | None]:
    return [bucket.scores.get(key) for bucket in period.timeline.buckets] if period else []
