"""A dashboard's figures. They come from the aggregate that the API serves, over the same filters."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import NamedTuple, Self

from runscore_contracts.api import Aggregate, Bucket, ScoreStats
from runscore_contracts.times import format_time
from runscore_domain import buckets
from runscore_domain.dashboards import Dashboard
from runscore_domain.filters import AggregateQuery
from runscore_query.web import charts
from runscore_query.web.charts import Scale
from runscore_query.web.grading import Grader
from runscore_query.web.url_filters import UrlFilters
from runscore_store.analysis.aggregate import aggregate, aggregate_with_cells
from runscore_store.analysis.sums import Cell
from runscore_store.database import Database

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

    @classmethod
    async def load(cls, database: Database, board: Dashboard, *, with_previous: bool) -> Self:
        query, before = board.definition.query(datetime.now(UTC)), None
        if with_previous and query.ts_from and query.ts_to:
            unit, _ = buckets.plan("auto", (query.ts_from, query.ts_to))
            earlier = {
                "ts_from": query.ts_from - (query.ts_to - query.ts_from),
                "ts_to": query.ts_from - _INSTANT,
            }
            before = await aggregate(database, query.model_copy(update={**earlier, "bucket": unit}))
        display = board.definition.display
        return cls(
            board,
            query,
            *await aggregate_with_cells(database, query),
            before,
            await Grader.load(database, display),
        )

    @property
    def keys(self) -> list[str]:
        commonest = sorted(self.now.score_stats, key=lambda stat: -stat.count)[:_UNASKED_SCORES]
        return self.query.featured_keys or sorted(stat.key for stat in commonest)

    @property
    def failed(self) -> int:
        return self.now.total - self.now.status_counts.done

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
                url = self._sessions(*self._span_of(bucket)).adding([self._no_better_than(key, mean)]).url()
                yield Point(charts.across(index, len(timeline)), 100 - scale.height(mean), bucket, url)

    def _span_of(self, bucket: Bucket) -> tuple[datetime, datetime]:
        """The window cuts the first and the last bucket short."""
        start, end = bucket.ts, bucket.ts + self.bucket_width - _INSTANT
        return max(start, self.query.ts_from or start), min(end, self.query.ts_to or end)

    def hours_in(self, bucket: Bucket) -> float:
        """At least a tenth of a bucket, so that one session in a sliver does not dwarf the rest."""
        start, end = self._span_of(bucket)
        return max(end - start + _INSTANT, self.bucket_width / 10) / timedelta(hours=1)

    def sessions_url(self, **more: str) -> str:
        """The very slice behind the figures: its times are fixed, so it does not roll on."""
        return self._sessions(self.query.ts_from, self.query.ts_to).adding(more.items(), without=more).url()

    def worst_url(self, key: str, mean: float) -> str:
        return (
            self._sessions(self.query.ts_from, self.query.ts_to)
            .adding([self._no_better_than(key, mean)])
            .url()
        )

    def _no_better_than(self, key: str, value: float) -> tuple[str, str]:
        return "score_filters", f"{key}:{value!r}.." if self.grader.lower_is_better(
            key
        ) else f"{key}:..{value!r}"

    def _sessions(self, start: datetime | None, end: datetime | None) -> UrlFilters:
        pairs = [
            (name, value)
            for name, values in self.board.definition.filters.as_query().items()
            for value in values
        ]
        pairs += [(name, format_time(time)) for name, time in (("ts_from", start), ("ts_to", end)) if time]
        return UrlFilters(
            "/sessions", (*pairs, ("evaluated", "latest" if self.query.latest_per_session else "any"))
        )


def _means(period: Aggregate | None, key: str) -> list[float | None]:
    return [bucket.scores.get(key) for bucket in period.timeline.buckets] if period else []
