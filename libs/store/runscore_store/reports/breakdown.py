"""Groups the sessions of a slice by a dimension. A session that has several values counts in each."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import case, func, select

from runscore_contracts.causes import Breakdown, Figures, Group, Rest
from runscore_contracts.evaluators import DEFAULT_EVALUATOR
from runscore_contracts.measures import SHARED_BY_MODELS
from runscore_contracts.queries.reports import BreakdownQuery
from runscore_contracts.queries.syntax import Grouping
from runscore_domain import facets
from runscore_store.database.connections import Database
from runscore_store.database.fetching import fetch_row, fetch_rows
from runscore_store.records import failure_groups
from runscore_store.reports.commonest import load_usual_scores
from runscore_store.slicing.measure import Measure, grouping_lookup, share_of_model
from runscore_store.slicing.operators import median_and_p95, one_of
from runscore_store.slicing.resolving import resolve_measures, split_names
from runscore_store.slicing.selecting import Rows, select_sessions
from runscore_store.slicing.slice import Slice
from runscore_store.tables.sessions import SessionRow

# A sum of larger values could overflow.
_LARGEST = 1e150


@dataclass(frozen=True)
class BreakdownReport:
    slice: Slice
    by: Grouping
    figures: Breakdown

    def slice_of(self, group: Group) -> Slice:
        return self.slice.in_group(self.by, group.value)

    def measure_in(self, group: Group, name: str) -> str:
        """Returns the name of what a column measures in a group. A model has its own part of cost and tokens."""
        is_a_part = group.value is not None and _is_split_by_model(self.slice, self.by, name)
        return f"{name}:{group.value}" if is_a_part else name

    def unpriced_in(self, group: Group) -> Slice:
        calls, runs = self.measure_in(group, "run/unpriced_calls"), self.slice_of(group)
        return runs.with_filters(unpriced=True) if calls == "run/unpriced_calls" else runs.in_range(calls, 1)


def _is_split_by_model(slice: Slice, by: Grouping, name: str) -> bool:
    return by.parameter == "model" and name in SHARED_BY_MODELS and name not in slice.catalogue.literal_keys


async def load_breakdown(database: Database, slice: Slice, query: BreakdownQuery) -> BreakdownReport:
    async with database.snapshot(slice.scope) as session:
        names = await split_names(session, slice.scope, facets.SCORE_KEY, query.measures)
        names = names or [*await load_usual_scores(session, slice), "run/cost_usd"]
        measures = await resolve_measures(session, slice, names, "measures")
        names, by = [one.name for one in measures], query.grouping
        if by.is_of_results and not (by.key or by.evaluator):
            # A session has a version from each evaluator. The one that is meant is named, or gave the first measure.
            meant = [*slice.filter.evaluator, measures[0].evaluator or DEFAULT_EVALUATOR]
            by = by._replace(evaluator=meant[0])
        rows = _select_members(slice, by, measures).subquery()
        grouped = select(rows.c.value, *_figure_columns(list(rows.c[2:]))).group_by(rows.c.value)
        largest = grouped.order_by(func.count().desc(), rows.c.value).limit(query.limit + 1)
        found = await fetch_rows(session, largest)
        groups = [Group(value=row[0], **dict(_read_figures(names, row[1:]))) for row in found[: query.limit]]
        listed, other = [group.value for group in groups], None
        named = list(filter(None, listed))
        if len(found) > query.limit:
            is_listed = case((rows.c.value.is_(None), None in listed), else_=one_of(rows.c.value, named))
            # A session is in the rest once, with the parts of all its models that are there.
            columns = zip(("run/unpriced_calls", *names), rows.c[2:], strict=True)
            merged = (
                func.sum(column) if _is_split_by_model(slice, by, name) else func.max(column)
                for name, column in columns
            )
            rest = select(*merged).where(~is_listed).group_by(rows.c.session_id).subquery()
            other = _read_figures(names, await fetch_row(session, select(*_figure_columns(list(rest.c)))))
        if by.parameter == "failure":
            labels = await failure_groups.load_failure_titles(session, slice.scope, named)
            for group in groups:
                group.label = labels.get(group.value or "")
    return BreakdownReport(slice, by, Breakdown(measures=names, groups=groups, other=other))


def _select_members(slice: Slice, by: Grouping, measures: list[Measure]) -> Rows:
    """Selects a row for each session in each of its groups: its id, the group, its unpriced calls and its measures."""
    group, lookups = grouping_lookup(slice, by), [one.lookup(slice) for one in measures]
    wholes: dict[str, Any] = {"run/unpriced_calls": SessionRow.unpriced_calls}
    wholes |= {one.name: its.value for one, its in zip(measures, lookups, strict=True)}
    values = (
        (share_of_model(name, group.value) if _is_split_by_model(slice, by, name) else whole).label(None)
        for name, whole in wholes.items()
    )
    columns = SessionRow.session_id, group.value.label("value"), *values
    return select_sessions(slice, *columns, lookups=[group, *lookups])


def _figure_columns(columns: list[Any]) -> list[Any]:
    unpriced_calls, *values = columns
    found: list[Any] = [func.count(), func.count().filter(unpriced_calls > 0)]
    for value in values:
        can_be_summed = value.between(-_LARGEST, _LARGEST)
        total = func.sum(value).filter(can_be_summed)
        found += func.count(value), total, median_and_p95(value), func.bool_and(can_be_summed)
    return found


def _read_figures(names: list[str], row: Sequence[Any]) -> Rest:
    measures = {}
    for place, name in enumerate(names):
        count, total, middles, is_summed = row[2 + 4 * place : 6 + 4 * place]
        total = float(f"{total:.14g}") if is_summed else None
        p50, p95 = middles or (None, None)
        mean = None if total is None else total / count
        measures[name] = Figures(count=count, avg=mean, p50=p50, p95=p95, sum=total)
    return Rest(sessions=row[0], unpriced_sessions=row[1], measures=measures)
