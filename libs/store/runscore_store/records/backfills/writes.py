"""Counts, starts, resumes and cancels backfills."""

from collections.abc import Sequence
from dataclasses import replace
from uuid import UUID

from sqlalchemy import Uuid, cast, false, func, literal, true
from sqlalchemy.dialects.postgresql import JSONB, insert
from sqlmodel import col, select
from sqlmodel.ext.asyncio.session import AsyncSession

from runscore_contracts.backfills import Backfill
from runscore_contracts.queries.filters import SessionFilter
from runscore_contracts.states import EvaluationState
from runscore_domain.errors import ConflictError
from runscore_store.database.connections import Database, Pace
from runscore_store.database.scope import Scope
from runscore_store.records.backfills.feeding import drop_cancelled_jobs
from runscore_store.records.backfills.reads import get_backfill
from runscore_store.slicing.operators import Condition, Conditions
from runscore_store.slicing.selecting import session_conditions
from runscore_store.slicing.slice import Slice
from runscore_store.slicing.states import coverage_conditions
from runscore_store.tables.backfills import BackfillItemRow, BackfillPartRow, BackfillRow
from runscore_store.tables.evaluations import EvaluationRow
from runscore_store.tables.evaluators import EvaluatorRow
from runscore_store.tables.sessions import SessionRow

_ABOUT_ITS_OWN_RESULTS = {"status", "evaluation_state", "evaluated_from", "evaluated_to"}

_STOP = "UPDATE backfills SET status = 'cancelled' WHERE org_id = $1 AND id = $2 AND status = 'running' RETURNING true"
# A locked item is going with its session, and waiting for that could deadlock.
_DROP_ITEMS = """
DELETE FROM backfill_items WHERE backfill_id = $1 AND (evaluator, session_id) IN (
    SELECT evaluator, session_id FROM backfill_items WHERE backfill_id = $1 FOR UPDATE SKIP LOCKED
)
"""
# Someone has looked at the failures, so it takes more of them to pause it again.
_RESUME = """
UPDATE backfill_parts SET paused_at = NULL, streak = 0, patience = least(4 * patience, 1000000)
WHERE backfill_id = $1 AND paused_at IS NOT NULL
"""


def _owed_conditions(slice: Slice, evaluator: EvaluatorRow) -> Conditions:
    """A status or a state is this evaluator's own. Only naming it takes in what its sample leaves out."""
    in_filters, in_sample = coverage_conditions(evaluator.filters, evaluator.sample_rate)
    # A score picks the sessions, also for an evaluator that has not seen them.
    asked = slice.filter.fields_in_use(SessionFilter)
    is_of_any = asked & {"score_filters", "category"} and not asked & _ABOUT_ITS_OWN_RESULTS
    its_own = replace(slice, catalogue=replace(slice.catalogue, evaluators=[evaluator]))
    found = session_conditions(its_own.with_filters(evaluator=[] if is_of_any else [evaluator.name]))
    return [*found, in_filters, true() if slice.filter.evaluator else in_sample]


def _ignores_sample(slice: Slice, evaluator: EvaluatorRow) -> Condition:
    """Returns whether a listed session stays wanted if the evaluator's sample shrinks later.

    Naming the evaluator overrides its sample, unless the states that are asked for keep to the sample.
    """
    states = slice.filter.evaluation_state
    if not slice.filter.evaluator:
        return false()
    if not states or EvaluationState.NOT_SAMPLED in states:
        return true()
    _, in_sample = coverage_conditions({}, evaluator.sample_rate)
    return ~in_sample


async def count_sessions(database: Database, slice: Slice, evaluator: EvaluatorRow) -> int:
    counted = select(func.count()).select_from(SessionRow).where(*_owed_conditions(slice, evaluator))
    return await database.read_one(slice.scope, counted)


async def sample_session_ids(
    database: Database, slice: Slice, evaluator: EvaluatorRow, most: int
) -> list[str]:
    """Returns the ids of a fair sample of the backfill's sessions, the same each time."""
    wanted = select(SessionRow.session_id).where(*_owed_conditions(slice, evaluator))
    sample = wanted.order_by(func.hashtext(SessionRow.session_id)).limit(most)
    return await database.read_all(slice.scope, sample)


async def create_backfill(
    database: Database, slice: Slice, evaluators: Sequence[EvaluatorRow], backfill_id: UUID
) -> Backfill:
    """Returns the new backfill, or the existing one that has this id or is running with these filters."""
    scope, filters = slice.scope, slice.filter.as_parameters()
    async with database.session(Pace.SLOW) as session:
        await session.exec(
            select(func.pg_advisory_xact_lock(func.hashtext("runscore.new-backfill"), scope.org_id))
        )
        same = select(BackfillRow.id).where(
            BackfillRow.org_id == scope.org_id,
            BackfillRow.status == "running",
            cast(BackfillRow.filters, JSONB) == filters,
        )
        if running := (await session.exec(same)).first():
            backfill_id = running
        else:
            last_result = select(func.coalesce(func.max(EvaluationRow.position), 0)).scalar_subquery()
            new = insert(BackfillRow).values(
                id=backfill_id, org_id=scope.org_id, filters=filters, last_earlier_result=last_result
            )
            if row := await session.scalar(new.on_conflict_do_nothing().returning(BackfillRow)):
                totals = [await _insert_items(session, slice, evaluator, row.id) for evaluator in evaluators]
                row.status = "running" if any(totals) else "done"
    return await get_backfill(database, scope, backfill_id)


async def _insert_items(
    session: AsyncSession, slice: Slice, evaluator: EvaluatorRow, backfill_id: UUID
) -> int:
    listed = (
        select(literal(backfill_id, Uuid), literal(evaluator.name), SessionRow.org_id, SessionRow.session_id)
        .add_columns(_ignores_sample(slice, evaluator))
        .where(*_owed_conditions(slice, evaluator))
        # Passes over a session that is deleted meanwhile.
        .with_for_update(of=col(SessionRow.session_id), read=True, key_share=True)
    )
    columns = ["backfill_id", "evaluator", "org_id", "session_id", "ignores_sample"]
    total = (await session.exec(insert(BackfillItemRow).from_select(columns, listed))).rowcount
    if total:
        await session.exec(
            insert(BackfillPartRow).values(backfill_id=backfill_id, evaluator=evaluator.name, total=total)
        )
    return total


async def cancel_backfill(database: Database, scope: Scope, backfill_id: UUID) -> Backfill:
    """Drops the backfill's waiting jobs. The calls that are already open still end."""
    async with database.transaction(Pace.SLOW) as connection:
        if was_running := await connection.fetchval(_STOP, scope.org_id, backfill_id):
            await connection.execute(_DROP_ITEMS, backfill_id)
            await drop_cancelled_jobs(connection)
    backfill = await get_backfill(database, scope, backfill_id)
    if not was_running:
        raise ConflictError(f"the backfill is already {backfill.status}")
    return backfill


async def resume_backfill(database: Database, scope: Scope, backfill_id: UUID) -> Backfill:
    backfill = await get_backfill(database, scope, backfill_id)
    if backfill.status in ("done", "cancelled"):
        raise ConflictError(f"the backfill is already {backfill.status}")
    await database.execute(_RESUME, backfill_id)
    return await get_backfill(database, scope, backfill_id)
