"""Selects a slice's sessions, its results and their values."""

from collections.abc import Iterable
from typing import Any

from sqlalchemy import BigInteger, Select, exists, false, func, literal, or_, select, true
from sqlmodel import col
from sqlmodel.ext.asyncio.session import AsyncSession

from runscore_contracts.dimensions import ALL_OF, Source, dimension_names_from
from runscore_contracts.jsontext import without_nul
from runscore_contracts.queries.syntax import Grouping, read_pair
from runscore_domain.redaction.user_ids import stored_forms
from runscore_store.database.paging import WHOLE, ListPart
from runscore_store.slicing import event_search, operators, states
from runscore_store.slicing.counting import counted_result_conditions, unshadowed_conditions
from runscore_store.slicing.measure import Lookup, Measure, grouping_lookup, org_and_time_conditions
from runscore_store.slicing.operators import Condition, Conditions, one_of, time_conditions
from runscore_store.slicing.slice import Slice
from runscore_store.tables.columns import Name
from runscore_store.tables.evaluations import EvaluationRow, ScoreRow
from runscore_store.tables.events import EventRow
from runscore_store.tables.sessions import SessionRow, has_any_trait

Rows = Select[*tuple[Any, ...]]

LARGEST = 1e100
"""Statistics leave out larger values, whose squares and sums could overflow."""

_ITS_EVENTS = operators.same_session(EventRow, SessionRow)


def session_conditions(slice: Slice, part: ListPart = WHOLE) -> Conditions:
    """The caller applies the order and `part.most`."""
    found = _copied_column_conditions(slice, SessionRow) + _run_conditions(slice)
    found += part.start_conditions(col(SessionRow.started_at), col(SessionRow.session_id))
    if slice.filter.evaluated == "not_yet":
        found.append(or_(false(), *(states.awaits_a_result(one) for one in slice.evaluators if one.enabled)))
    if slice.needs_a_result:
        its_result = exists().where(col(EvaluationRow.session_id) == SessionRow.session_id)
        counted = org_and_time_conditions(slice, EvaluationRow) + counted_result_conditions(
            slice, EvaluationRow
        )
        found.append(its_result.where(*counted).correlate(SessionRow))
    return states.narrowed_to_states(found, slice, part) if slice.filter.evaluation_state else found


def result_conditions(slice: Slice) -> Conditions:
    """Keeps the results that count. They have copies of their sessions' commonest filters, which spare a join."""
    found = _copied_column_conditions(slice, EvaluationRow) + counted_result_conditions(slice, EvaluationRow)
    if of_its_run := _run_conditions(slice):
        its_own = (
            col(SessionRow.session_id) == EvaluationRow.session_id,
            *org_and_time_conditions(slice, SessionRow),
        )
        found.append(exists().where(*its_own, *of_its_run).correlate(EvaluationRow))
    return found


def select_sessions(slice: Slice, *columns: Any, lookups: Iterable[Lookup] = ()) -> Rows:
    """Selects a row for each session. The columns may use the values of the lookups, which may be null."""
    tables: Any = SessionRow.__table__  # type: ignore[attr-defined]
    for table, condition in dict(join for lookup in lookups for join in lookup.joins).items():
        tables = tables.outerjoin(table, condition)
    return select(*columns).select_from(tables).where(*session_conditions(slice))


def select_scored_sessions(slice: Slice, score: Measure) -> tuple[Rows, Lookup]:
    """Selects each session's id, its score, and the position and the version of the result that gave the score."""
    lookup = score.lookup(slice)
    columns = SessionRow.session_id, lookup.value, lookup.result.position, lookup.result.evaluator_version
    is_usable = lookup.value.between(-LARGEST, LARGEST)
    return select_sessions(slice, *columns, lookups=[lookup]).where(is_usable), lookup


async def count_sessions(session: AsyncSession, slice: Slice, most: int | None = None) -> int:
    found = select(col(SessionRow.session_id)).where(*session_conditions(slice, ListPart(most)))
    # The newest sessions' rows lie together, and a list has just read them. Failures have an index of their own.
    if most and not slice.filter.is_of_failures:
        found = found.order_by(col(SessionRow.started_at).desc(), col(SessionRow.session_id).desc())
    return await session.scalar(select(func.count()).select_from(found.limit(most).subquery())) or 0


def select_scores(slice: Slice) -> Rows:
    """Selects a row for each number of each result that counts."""
    result = EvaluationRow
    about_it = result.session_id, result.task_id, result.agent_id, result.started_at, result.completed_at
    scores = select(*map(col, (ScoreRow.key, ScoreRow.value, ScoreRow.bin, *about_it, result.position)))
    unshadowed = unshadowed_conditions(slice, result.evaluator, ScoreRow.key)
    return scores.join_from(ScoreRow, result).where(*result_conditions(slice), *unshadowed)


def select_values(slice: Slice, measure: Measure, *, ended_only: bool = False) -> Rows:
    """Selects one measure's values in a slice of results, with the columns of `select_scores`.

    A run fact or a label has a row for each run, scored or not. Only a run that has ended has all of its cost.
    """
    if measure.evaluator:
        return select_scores(slice).where(col(ScoreRow.key) == measure.name)
    runs = slice.including_unscored()
    lookup = measure.lookup(runs)
    # These bins rise with the value, and each is a quarter of a percent wide.
    its_bin = func.floor(func.asinh(func.least(func.greatest(lookup.value, -1e300), 1e300) * 1e6) * 400)
    value = literal(measure.name, Name).label("key"), lookup.value.label("value"), its_bin.label("bin")
    run = SessionRow.session_id, SessionRow.task_id, SessionRow.agent_id, SessionRow.started_at
    at: Any = col(SessionRow.last_event_at)
    result = at.label("completed_at"), literal(None, BigInteger).label("position")
    has_ended = col(SessionRow.ended_at).is_not(None) if ended_only and measure.source == "run" else true()
    return select_sessions(runs, *value, *run, *result).where(lookup.has_a_value(), has_ended)


def searched_phrases(slice: Slice) -> list[str]:
    """Returns the terms of the search that are no session's id. An id finds that session alone."""
    return [term for term in slice.filter.search if without_nul(term.strip()) not in slice.searched_ids]


def _copied_column_conditions(slice: Slice, table: Any) -> Conditions:
    """Returns the conditions on the columns that a session and its results both have."""
    named = slice.filter.session_id
    copied = *dimension_names_from(Source.SESSION), "tag"
    return [
        table.org_id == slice.scope.org_id,
        # Sessions that are named are best found by their ids, and not through a list's index.
        one_of(table.session_id, named) if named else operators.list_index_condition(table.started_at),
        *time_conditions(table.started_at, slice.filter.ts_from, slice.filter.ts_to),
        *operators.dimension_conditions(table, {name: getattr(slice.filter, name) for name in copied}),
    ]


def _run_conditions(slice: Slice) -> Conditions:
    """Returns the conditions that only a session's own row, or its events, can answer."""
    wanted = slice.filter
    traits = [name for name in (*dimension_names_from(Source.TRAIT), *ALL_OF.values()) if name != "tag"]
    values = {name: getattr(wanted, name) for name in traits}
    values["user_id"] = stored_forms(slice.catalogue.user_key, wanted.user_id)
    found = operators.dimension_conditions(SessionRow, values)
    found += time_conditions(SessionRow.last_event_at, wanted.last_event_from, wanted.last_event_to)
    for key, low, high in slice.wanted_run_ranges:
        lookup = Measure.named(slice, key).lookup(slice)
        found.append(lookup.value_meets(lookup.value.between(low, high)))
    for by, value in map(read_pair, wanted.with_value):
        lookup = grouping_lookup(slice, Grouping.parse(by))
        found.append(lookup.value_meets(lookup.value == value))
    found += [Measure.named(slice, name).lookup(slice).has_a_value() for name in wanted.with_measure]
    found += [~grouping_lookup(slice, Grouping.parse(by)).has_a_value() for by in wanted.without]
    if wanted.without_tool:
        found.append(~has_any_trait("tool", wanted.without_tool))
    if wanted.history is not None:
        found.append(states.is_history() if wanted.history else ~states.is_history())
    if wanted.unpriced:
        found.append(col(SessionRow.unpriced_calls) > 0)
    if wanted.failed_tool:
        is_a_failed_result = col(EventRow.event_type) == "tool_result", col(EventRow.is_error)
        is_of_the_tool = col(EventRow.tool_name) == wanted.failed_tool
        has_an_error = exists().where(*_ITS_EVENTS, *is_a_failed_result, is_of_the_tool)
        found += has_any_trait("tool", [wanted.failed_tool]), has_an_error.correlate(SessionRow)
    if wanted.search:
        found.append(_is_found_by_search(slice))
    return found


def _is_found_by_search(slice: Slice) -> Condition:
    is_named = one_of(SessionRow.session_id, list(slice.searched_ids)) if slice.searched_ids else false()
    if not (phrases := searched_phrases(slice)):
        return is_named
    # As a value, it is asked of one session after another, so the first page does not wait for a search of them all.
    hits = select(true()).where(*_ITS_EVENTS, event_search.payload_has_any_phrase(phrases))
    return or_(is_named, hits.correlate(SessionRow).limit(1).scalar_subquery().is_not(None))
