"""Where a session stands with an evaluator, as SQL."""

from collections.abc import Collection
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import (
    ColumnElement,
    Exists,
    and_,
    column,
    exists,
    false,
    func,
    or_,
    text,
    tuple_,
    union_all,
)
from sqlmodel import col, select
from sqlmodel.sql.expression import SelectOfScalar

from runscore_contracts.messages import Lane
from runscore_contracts.states import EvaluationState, JobStatus
from runscore_store.jobs.tables import JobRow
from runscore_store.scheduling.planning import WAITING_ENDS
from runscore_store.scheduling.tables import STALE, UNSCORED, CoverageRow, SessionChangeRow
from runscore_store.scope import ENVIRONMENTS_LANE
from runscore_store.sessions.tables import SessionRow

_waiting_ends = text(WAITING_ENDS).columns(column("org_id"), column("session_id"), column("evaluator"))


class Part(NamedTuple):
    """Of a list of sessions, which has the newest start first: so many, after the one with this start and id."""

    most: int | None = None
    before: tuple[datetime, str] | None = None
    is_backwards: bool = False
    """Up the list from that one."""

    def order(self, *keys: Any) -> list[Any]:
        return [key.asc() if self.is_backwards else key.desc() for key in keys]

    def conditions(self, *keys: Any) -> list[ColumnElement[bool]]:
        if self.before is None:
            return []
        return [tuple_(*keys) > self.before if self.is_backwards else tuple_(*keys) < self.before]


WHOLE = Part()


def each_state(lane: Lane, *, evaluator_set: bool) -> dict[EvaluationState, ColumnElement[bool]]:
    """Exactly one of these holds for a session."""
    its_job = _its_row(JobRow, lane)
    its_end = _its_row(_waiting_ends.subquery().c, lane)
    at_evaluator = or_(col(JobRow.lease_until).is_not(None), col(JobRow.status) == JobStatus.POLLING)
    at_rest = and_(~its_job, ~its_end)
    its_coverage = select(CoverageRow.seen_count).where(
        *_of_lane(CoverageRow, lane), CoverageRow.session_id == SessionRow.session_id
    )
    seen = func.coalesce(its_coverage.correlate(SessionRow).scalar_subquery(), 0)
    has_seen_all = _its_row(CoverageRow, lane).where(col(CoverageRow.seen_count) >= SessionRow.event_count)
    unscored = EvaluationState.OPEN if evaluator_set else EvaluationState.NO_EVALUATOR
    return {
        EvaluationState.EVALUATING: its_job.where(at_evaluator),
        EvaluationState.QUEUED: or_(its_job.where(~at_evaluator), and_(its_end, ~its_job)),
        EvaluationState.EVALUATED: and_(at_rest, has_seen_all),
        EvaluationState.STALE: and_(at_rest, seen.between(1, SessionRow.event_count - 1)),
        unscored: and_(at_rest, seen <= 0),
    }


def narrowed(
    others: list[ColumnElement[bool]],
    lane: Lane,
    wanted: Collection[EvaluationState],
    part: Part,
    *,
    evaluator_set: bool,
) -> list[ColumnElement[bool]]:
    """Conditions for the sessions that meet `others` and are in a wanted state; at least those within `part`."""
    every_state = each_state(lane, evaluator_set=evaluator_set)
    states = {state: holds for state, holds in every_state.items() if state in wanted}
    exact = [*others, or_(false(), *states.values())]
    wants_unscored = EvaluationState.OPEN in states or EvaluationState.NO_EVALUATOR in states
    # Only the environment's evaluator is older than every session, and so has a row for each unscored one.
    if EvaluationState.EVALUATED in states or (wants_unscored and lane != ENVIRONMENTS_LANE):
        return exact

    # The other states are rare, so start from the few sessions that can be in them.
    in_motion = union_all(
        select(JobRow.session_id).where(*_of_lane(JobRow, lane)),
        select(SessionChangeRow.session_id).where(SessionChangeRow.org_id == lane.org_id),
    )
    found = [select(SessionRow.session_id).where(col(SessionRow.session_id).in_(in_motion), *exact)]
    if wants_unscored:
        found.append(_at_rest(lane, UNSCORED, part).where(*others))
    if EvaluationState.STALE in states:
        found.append(_at_rest(lane, STALE, part).where(*others))
    ids = union_all(*(branch.correlate(None) for branch in found))
    return [col(SessionRow.org_id) == lane.org_id, col(SessionRow.session_id).in_(ids)]


def _at_rest(lane: Lane, condition: str, part: Part) -> SelectOfScalar[str]:
    """With no job and no change waiting, a session's coverage is up to date."""
    order = col(CoverageRow.started_at), col(CoverageRow.session_id)
    its_change = exists().where(
        col(SessionChangeRow.org_id) == lane.org_id, col(SessionChangeRow.session_id) == SessionRow.session_id
    )
    found = select(SessionRow.session_id).where(
        *_of_lane(CoverageRow, lane),
        CoverageRow.session_id == SessionRow.session_id,
        text(condition),
        ~_its_row(JobRow, lane),
        ~its_change,
    )
    found = found.where(*part.conditions(*order))
    return found.order_by(*part.order(*order)).limit(part.most) if part.most else found


def _its_row(table: Any, lane: Lane) -> Exists:
    return exists().where(*_of_lane(table, lane), table.session_id == SessionRow.session_id)


def _of_lane(table: Any, lane: Lane) -> tuple[ColumnElement[bool], ColumnElement[bool]]:
    return table.org_id == lane.org_id, table.evaluator == lane.evaluator
