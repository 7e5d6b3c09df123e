"""A dashboard's figures. They come from the aggregate that the API serves, over the same filters."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple
from urllib.parse import urlencode

from runscore_contracts.analysis import Aggregate, Bucket, CategoryStats, ScoreStats
from runscore_contracts.dashboards import Dashboard
from runscore_contracts.evaluators import DEFAULT_EVALUATOR
from runscore_contracts.measures import evaluator_of, is_of_a_run
from runscore_contracts.queries.lists import worst_first
from runscore_contracts.queries.reports import AggregateQuery
from runscore_contracts.queries.syntax import read_pair, write_pair, write_score_range
from runscore_contracts.reading import Tone
from runscore_contracts.times import format_time
from runscore_domain import buckets
from runscore_query.web import charts
from runscore_query.web.charts import Scale
from runscore_query.web.grading import Grader
from runscore_query.web.url_filters import url_of
from runscore_store.reports.sums import Cell

_UNASKED_SCORES = 6
# A key that is this much rarer than the commonest is shown only if it is featured.
_RARER_TIMES = 200
_INSTANT = timedelta(microseconds=1)


class Point(NamedTuple):
    x: float
    y: float
    bucket: Bucket
    url: str


class Bar(NamedTuple):
    size: int
    url: str = ""
    tone: Tone = "plain"


@dataclass(frozen=True)
class Report:
    board: Dashboard
    query: AggregateQuery
    now: Aggregate
    cells: dict[str, list[Cell]]
    before: Aggregate | None
    grader: Grader
    as_of: datetime
    releases: dict[str, datetime]
    """When each was first seen."""

    @property
    def keys(self) -> list[str]:
        commonest = sorted(self.now.score_stats, key=lambda stat: -stat.count)[:_UNASKED_SCORES]
        usual = [stat.key for stat in commonest if stat.count * _RARER_TIMES >= commonest[0].count]
        return self.query.featured_keys or sorted(usual)

    @property
    def left_out(self) -> int:
        numbers = {stat.key for stat in self.now.score_stats} - set(self.keys)
        return len(numbers) + len(self.now.category_stats) - len(self.categories) + self.now.keys_left_out

    @property
    def categories(self) -> list[CategoryStats]:
        return sorted(self.now.category_stats, key=lambda one: -one.count)[:_UNASKED_SCORES]

    @property
    def release_marks(self) -> list[tuple[str, float]]:
        """Each release that began within the timeline, and how far across."""
        timeline = self.now.timeline.buckets
        length = len(timeline) * self.bucket_width
        start = self.query.ts_from or timeline[0].ts
        marks = (
            (name, 100 * ((at - timeline[0].ts) / length))
            for name, at in self.releases.items()
            if at >= start
        )
        return [(name, round(x, 2)) for name, x in marks if x <= 100]

    @property
    def failed(self) -> int:
        return self.now.total - self.now.status_counts.done

    def failed_for(self, key: str, *, previous: bool = False) -> int:
        """Of the evaluator whose score it is."""
        period = self.before if previous and self.before else self.now
        evaluator = evaluator_of(key, ())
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
        return Scale.around([stats.min, stats.max] if stats else [], self.grader.scale(key))

    def distribution(self, key: str) -> list[Bar]:
        """The values in each tenth of the scale. The last tenth includes its top."""
        scale = self.value_scale(key)
        tenths: list[list[Cell]] = [[] for _ in range(10)]
        for cell in self.cells[key]:
            tenths[min(int(scale.height(cell.low, digits=9) // 10), 9)].append(cell)
        return [self._bar(key, Cell.merged(cells)) if cells else Bar(0) for cells in tenths]

    def _bar(self, key: str, cell: Cell) -> Bar:
        """It has a colour only if all of its values have that one."""
        low, high = self.grader.tone(key, cell.low), self.grader.tone(key, cell.high)
        return Bar(cell.size, self.scored_url(key, cell.low, cell.high), low if low == high else "plain")

    def trend_scale(self, key: str) -> Scale:
        means = [*_means(self.now, key), *_means(self.before, key)]
        return Scale.around([mean for mean in means if mean is not None], self.grader.scale(key))

    def line(self, key: str, *, previous: bool = False) -> str:
        return charts.polyline(_means(self.before if previous else self.now, key), self.trend_scale(key))

    def points(self, key: str) -> Iterator[Point]:
        """Each leads to the sessions that it averages."""
        timeline, scale = self.now.timeline.buckets, self.trend_scale(key)
        for index, bucket in enumerate(timeline):
            if (mean := bucket.scores.get(key)) is not None:
                url = self.scored_url(key, bucket=bucket)
                yield Point(charts.across(index, len(timeline)), 100 - scale.height(mean), bucket, url)

    def _span_of(self, bucket: Bucket) -> tuple[datetime, datetime]:
        """The window cuts the first and the last bucket short."""
        start, end = bucket.ts, bucket.ts + self.bucket_width - _INSTANT
        return max(start, self.query.ts_from or start), min(end, self.query.ts_to or end)

    def hours_in(self, bucket: Bucket) -> float:
        """At least a tenth of a bucket, so that one session in a sliver does not dwarf the rest."""
        start, end = self._span_of(bucket)
        return max(end - start + _INSTANT, self.bucket_width / 10) / timedelta(hours=1)

    def sessions_url(self, bucket: Bucket | None = None, **more: str) -> str:
        """The very slice behind the figures: its times are fixed, so it does not roll on."""
        evaluated = "latest" if self.query.latest_per_session else "any"
        return url_of("/sessions", [*self._slice(bucket), ("evaluated", evaluated), *more.items()])

    def results_url(self, **instead: str) -> str:
        pairs = [pair for pair in self._slice() if pair[0] not in instead]
        return self._counted_url([*pairs, *instead.items()], is_one_evaluators=len(self.now.evaluators) < 2)

    def worst_url(self, key: str) -> str:
        """By their latest scores, whatever the dashboard counts."""
        return self.runs_url(score_filters=write_score_range(key), sort=self._worst_first(key))

    def runs_url(self, **more: str) -> str:
        """Scored or not."""
        return url_of("/sessions", [*self._slice(), *more.items()])

    @property
    def slice_query(self) -> str:
        """With an open end, so that labels drawn from it go on counting as the window rolls on."""
        return urlencode([pair for pair in self._slice() if pair[0] != "ts_to"])

    def scored_url(self, key: str, low: object = "", high: object = "", bucket: Bucket | None = None) -> str:
        pairs = [*self._slice(bucket), ("score_filters", write_score_range(key, low, high))]
        if is_of_a_run(key):
            return url_of("/sessions", [*pairs, ("sort", self._worst_first(key))])
        return self._counted_url(pairs, sort=self._worst_first(key))

    def category_url(self, key: str, value: str) -> str:
        others = [pair for pair in self._slice() if pair[0] != "category" or read_pair(pair[1])[0] != key]
        return self._counted_url([*others, ("category", write_pair(key, value))])

    def _worst_first(self, key: str) -> str:
        return worst_first(key, lower_is_better=self.grader.lower_is_better(key))

    def _counted_url(
        self, pairs: list[tuple[str, str]], *, is_one_evaluators: bool = True, **more: str
    ) -> str:
        """Lists evaluations as their sessions, unless a session may have two of them."""
        if self.query.latest_per_session and is_one_evaluators:
            return url_of("/sessions", [*pairs, ("evaluated", "latest"), *more.items()])
        latest = [("latest_per_session", "true")] if self.query.latest_per_session else []
        return url_of("/results", [*pairs, *latest])

    def _slice(self, bucket: Bucket | None = None) -> list[tuple[str, str]]:
        start, end = self._span_of(bucket) if bucket else (self.query.ts_from, self.query.ts_to)
        saved = self.board.definition.filters.as_query()
        pairs = [(name, value) for name, values in saved.items() for value in values]
        return pairs + [
            (name, format_time(time)) for name, time in (("ts_from", start), ("ts_to", end)) if time
        ]


def _means(period: Aggregate | None, key: str) -> list[float | None]:
    return [bucket.scores.get(key) for bucket in period.timeline.buckets] if period else []
