"""Where a session stands with its evaluators, as SQL."""

from collections.abc import Iterable, Mapping
from typing import Any

from sqlalchemy import (
    ARRAY,
    Text,
    and_,
    bindparam,
    case,
    column,
    exists,
    false,
    func,
    literal_column,
    or_,
    text,
    true,
    union_all,
)
from sqlalchemy.sql.expression import ColumnElement, Exists
from sqlalchemy.types import BigInteger
from sqlmodel import col, select
from sqlmodel.sql.expression import SelectOfScalar

from runscore_contracts.messages import Lane
from runscore_contracts.states import EvaluationState as State
from runscore_contracts.states import JobStatus, Trigger
from runscore_store.database.paging import ListPart
from runscore_store.slicing import operators
from runscore_store.slicing.operators import Condition, Conditions, materialized, same_session
from runscore_store.slicing.slice import Slice
from runscore_store.tables.backfills import BackfillItemRow
from runscore_store.tables.evaluations import EvaluationRow
from runscore_store.tables.evaluators import EvaluatorRow
from runscore_store.tables.jobs import JobRow
from runscore_store.tables.scheduling import STALE, UNSCORED, WAITING_ENDS, CoverageRow, SessionChangeRow
from runscore_store.tables.sessions import SessionRow, has_any_trait

# A smaller sample lies within a larger one.
_PLACE_IN_SAMPLES = literal_column(
    "('x' || left(encode(sha256(convert_to(sessions.session_id, 'UTF8')), 'hex'), 8))::bit(32)::bigint",
    BigInteger,
)

# This is `user_ids.hashed_user_id` in SQL.
_HAS_A_HASH_OF_THE_USERS = text("""sessions.user_id IN (
    SELECT 'user-' || left(encode(sha256(uuid_send(user_key) || convert_to(user_id, 'UTF8')), 'hex'), 32)
    FROM orgs, unnest(:ids) AS wanted (user_id) WHERE orgs.id = sessions.org_id
)""")

_waiting_ends = text(WAITING_ENDS).columns(column("org_id"), column("session_id"), column("evaluator"))

# With several evaluators, a session is in the first of these that it is in with any.
_PRECEDENCE = (
    *(State.EVALUATING, State.QUEUED, State.PAUSED, State.STALE, State.EVALUATED),
    *(State.OPEN, State.NOT_SAMPLED, State.FILTERED, State.NO_EVALUATOR),
)
_UNLESS_NAMED = {State.PAUSED: State.QUEUED, State.NOT_SAMPLED: State.OPEN, State.FILTERED: State.OPEN}
_UNSCORED = frozenset({State.OPEN, State.NOT_SAMPLED, State.FILTERED, State.NO_EVALUATOR})


def coverage_conditions(filters: Mapping[str, list[str]], sample_rate: float) -> tuple[Condition, Condition]:
    """Returns whether a session is within an evaluator's filters, and whether it is within its sample."""
    matches = operators.dimension_conditions(SessionRow, {**filters, "user_id": []})
    if user_ids := filters.get("user_id"):
        has_a_hash = _HAS_A_HASH_OF_THE_USERS.bindparams(bindparam("ids", user_ids, ARRAY(Text), unique=True))
        matches.append(or_(has_any_trait("user_id", user_ids), has_a_hash))
    in_filters = func.coalesce(and_(*matches), false()) if matches else true()
    return in_filters, true() if sample_rate >= 1 else round(sample_rate * 2**32) > _PLACE_IN_SAMPLES


def awaits_a_result(evaluator: EvaluatorRow) -> Condition:
    """Returns whether a session is within the evaluator's filters and sample, and has no result from it."""
    has_result = has_row_in(EvaluationRow, evaluator.lane).where(col(EvaluationRow.is_latest))
    return and_(*coverage_conditions(evaluator.filters, evaluator.sample_rate), ~has_result)


def is_history() -> Condition:
    """Returns whether all of a session's events came as history, and nobody has had it scored since."""
    was_scored = _has_any_row_in(EvaluationRow).where(col(EvaluationRow.trigger) != Trigger.POSTED)
    is_asked_for = or_(was_scored, _has_any_row_in(JobRow), _has_any_row_in(BackfillItemRow))
    return and_(col(SessionRow.history_tail) == SessionRow.event_count, ~is_asked_for)


def _conditions_by_state(evaluator: EvaluatorRow) -> dict[State, Condition]:
    """Exactly one of these holds for a session."""
    if evaluator.is_external:
        # Nothing is owed to it, so later events do not make its result stale.
        has_result = has_row_in(EvaluationRow, evaluator.lane).where(col(EvaluationRow.is_latest))
        return {State.EVALUATED: has_result, State.NO_EVALUATOR: ~has_result}
    in_filters, in_sample = coverage_conditions(evaluator.filters, evaluator.sample_rate)
    lane = evaluator.lane
    its_job = has_row_in(JobRow, lane)
    its_end = and_(has_row_in(_waiting_ends.subquery().c, lane), in_filters, in_sample)
    is_in_a_call = col(JobRow.lease_until).is_not(None)
    is_polled = col(JobRow.status) == JobStatus.POLLING
    at_evaluator = is_in_a_call if evaluator.paused else or_(is_in_a_call, is_polled)
    at_rest = and_(~its_job, ~its_end)
    its_coverage = select(CoverageRow.seen_count).where(*_lane_conditions(CoverageRow, lane))
    seen = func.coalesce(its_coverage.correlate(SessionRow).scalar_subquery(), 0)
    has_seen_all = has_row_in(CoverageRow, lane).where(col(CoverageRow.seen_count) >= SessionRow.event_count)
    unscored = and_(at_rest, seen <= 0)
    scored = {
        State.EVALUATED: and_(at_rest, has_seen_all),
        State.STALE: and_(at_rest, seen.between(1, SessionRow.event_count - 1)),
    }
    if evaluator.off_since and not evaluator.enabled:
        return {**scored, State.NO_EVALUATOR: or_(its_job, unscored)}
    is_waiting = or_(its_job.where(~at_evaluator), and_(its_end, ~its_job))
    waiting_state = State.PAUSED if evaluator.paused else State.QUEUED
    in_motion = {State.EVALUATING: its_job.where(at_evaluator), waiting_state: is_waiting}
    if not evaluator.enabled:
        return {**in_motion, **scored, State.NO_EVALUATOR: unscored}
    found = {**in_motion, **scored, State.OPEN: and_(unscored, in_filters, in_sample)}
    if evaluator.filters:
        found[State.FILTERED] = and_(unscored, ~in_filters)
    if evaluator.sample_rate < 1:
        found[State.NOT_SAMPLED] = and_(unscored, in_filters, ~in_sample)
    return found


def evaluation_state_column(evaluator: EvaluatorRow) -> ColumnElement[Any]:
    return case(*((holds, state.value) for state, holds in _conditions_by_state(evaluator).items()))


def overall_state(states: Iterable[str], *, are_named: bool) -> State:
    first = min(map(State, states), key=_PRECEDENCE.index, default=State.NO_EVALUATOR)
    return first if are_named else _UNLESS_NAMED.get(first, first)


def _is_in_a_wanted_state(slice: Slice) -> Condition:
    """This is `overall_state` as SQL. A state that only a named evaluator shows may be that of any evaluator."""
    wanted, are_named = slice.filter.evaluation_state, bool(slice.filter.evaluator)
    each = list(map(_conditions_by_state, slice.evaluators))
    found: list[Condition] = [true()] if State.NO_EVALUATOR in wanted and not each else []
    for place, state in enumerate(_PRECEDENCE):
        holds = [states[state] for states in each if state in states]
        earlier = [states[one] for states in each for one in _PRECEDENCE[:place] if one in states]
        if holds and state in wanted and not are_named and state in _UNLESS_NAMED:
            found += holds
        elif holds and overall_state([state], are_named=are_named) in wanted:
            found.append(and_(or_(*holds), ~or_(false(), *earlier)) if len(each) > 1 else holds[0])
    return or_(false(), *found)


def narrowed_to_states(others: Conditions, slice: Slice, part: ListPart) -> Conditions:
    """Keeps the sessions that meet the other conditions and are in a wanted state: at least those within the part."""
    exact = [*others, _is_in_a_wanted_state(slice)]
    org_id, evaluators, wanted = slice.scope.org_id, slice.evaluators, slice.filter.evaluation_state
    only = evaluators[0] if len(evaluators) == 1 else None
    is_plain = only is not None and not (only.filters or only.is_external) and only.sample_rate == 1
    unscored = _UNSCORED.intersection(wanted)
    if is_plain:
        unscored &= {State.OPEN if evaluators[0].enabled else State.NO_EVALUATOR}
    # Only the environment's evaluator is older than every session, and so has a row for each unscored one.
    has_rows = any(one.is_configured_by_env for one in evaluators) and unscored.isdisjoint(_UNLESS_NAMED)
    if State.EVALUATED in wanted or (unscored and not has_rows):
        return exact

    # The other states are rare, so start from the few sessions that can be in them.
    in_motion = union_all(
        select(JobRow.session_id).where(JobRow.org_id == org_id),
        select(SessionChangeRow.session_id).where(SessionChangeRow.org_id == org_id),
    )
    found = [select(SessionRow.session_id).where(col(SessionRow.session_id).in_(in_motion), *exact)]
    for evaluator in evaluators:
        kinds = [UNSCORED] if unscored and evaluator.is_configured_by_env else []
        for kind in [*kinds, STALE] if State.STALE in wanted else kinds:
            found.append(_select_at_rest(evaluator.lane, kind, part).where(*(others if is_plain else exact)))
    # For an organisation that is not in its statistics yet, Postgres would work these out anew for each session.
    ids = select(materialized(union_all(*(one.correlate(None) for one in found)), nesting=True).c.session_id)
    return [col(SessionRow.org_id) == org_id, col(SessionRow.session_id).in_(ids)]


def _select_at_rest(lane: Lane, condition: str, part: ListPart) -> SelectOfScalar[str]:
    """With no job and no change waiting, a session's coverage is up to date."""
    order = col(CoverageRow.started_at), col(CoverageRow.session_id)
    is_at_rest = text(condition), ~has_row_in(JobRow, lane), ~has_a_change_waiting()
    found = select(SessionRow.session_id).where(*_lane_conditions(CoverageRow, lane), *is_at_rest)
    found = found.where(*part.start_conditions(*order))
    return found.order_by(*part.order_by_keys(*order)).limit(part.most) if part.most else found


def has_a_change_waiting() -> Exists:
    """Returns whether a session has events that the scheduler has yet to look at."""
    return _has_any_row_in(SessionChangeRow)


def _has_any_row_in(table: Any) -> Exists:
    return exists().where(*same_session(table, SessionRow)).correlate(SessionRow)


def has_row_in(table: Any, lane: Lane) -> Exists:
    return exists().where(*_lane_conditions(table, lane)).correlate(SessionRow)


def _lane_conditions(table: Any, lane: Lane) -> Conditions:
    """Keeps a session's own row in a table that has a row for each session in each lane."""
    in_lane = table.org_id == lane.org_id, table.evaluator == lane.evaluator
    return [*in_lane, table.session_id == SessionRow.session_id]
