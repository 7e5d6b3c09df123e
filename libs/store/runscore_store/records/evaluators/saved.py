"""Makes, changes and deletes evaluators."""

from collections.abc import Callable
from typing import Any

from sqlalchemy import func, text
from sqlalchemy.dialects.postgresql import insert
from sqlmodel import select
from sqlmodel.ext.asyncio.session import AsyncSession

from runscore_contracts.evaluators import EvaluatorKind
from runscore_contracts.limits import MAX_EVALUATORS
from runscore_contracts.messages import Lane
from runscore_domain.errors import BadBodyError, ConflictError, UnknownEvaluatorError
from runscore_domain.evaluators import Reach
from runscore_store.database.connections import Database, Pace
from runscore_store.records.jobs.unwanted import drop_work_out_of_reach
from runscore_store.tables.evaluators import EvaluatorRow

Changes = dict[str, Any]

_CALL_SETTINGS = ("endpoint", "sealed_token", "judge", "transcript")
_OBSERVED_COLUMNS = (
    *("last_good_at", "last_bad_at", "trouble", "cause", "slowed_at", "probe_secs"),
    *("checked_at", "health_error", "config_error", "token_error"),
)
_FROM_CONFIG = ("inactivity_timeout_secs", "default_poll_interval_secs", "declared_scores")
_IN_LANE = "org_id = :org_id AND evaluator = :evaluator"
# The fence turns away what the earlier URL has yet to answer.
_POST_AFRESH = f"""
UPDATE jobs SET status = 'pending', remote_id = NULL, poll_deadline = NULL, lease_until = NULL, in_grace = false,
    fence = fence + 1, failures_in_a_row = 0, next_attempt_at = runscore_now(), overdue_at = runscore_now()
WHERE {_IN_LANE} AND (status = 'polling' OR lease_until IS NOT NULL OR failures_in_a_row > 0)
"""
_SETTLE_AFRESH = f"""
UPDATE jobs SET next_attempt_at = runscore_now(), overdue_at = runscore_now()
WHERE id IN (SELECT id FROM jobs WHERE {_IN_LANE} AND attempt_count = 0 AND next_attempt_at > runscore_now()
             FOR UPDATE SKIP LOCKED)
"""
_DELETE_LANE_WORK = [
    *(f"DELETE FROM {table} WHERE {_IN_LANE}" for table in ("backfill_items", "recoveries", "jobs")),
    f"UPDATE coverage SET due_when_idle = false WHERE {_IN_LANE} AND due_when_idle AND seen_count < known_count",
    """UPDATE backfill_parts SET evaluator_was_deleted = true
    WHERE evaluator = :evaluator AND NOT is_over AND finished < total
    AND backfill_id IN (SELECT id FROM backfills WHERE org_id = :org_id AND status = 'running')""",
]


async def create_evaluator(database: Database, lane: Lane, settings: Changes) -> None:
    row = {"org_id": lane.org_id, "name": lane.evaluator, "on_since": func.runscore_now()}
    new = insert(EvaluatorRow).values(row | settings).on_conflict_do_nothing()
    async with database.session() as session:
        if not (await session.exec(new)).rowcount:
            raise ConflictError(f"an evaluator is already named {lane.evaluator}")
        count = (
            select(func.count())
            .select_from(EvaluatorRow)
            .where(EvaluatorRow.org_id == lane.org_id, EvaluatorRow.kind != EvaluatorKind.EXTERNAL)
        )
        if (await session.exec(count)).one() > MAX_EVALUATORS:
            raise BadBodyError(f"the limit is {MAX_EVALUATORS} evaluators; delete one first")


async def change_evaluator(
    database: Database, lane: Lane, changes_to: Callable[[EvaluatorRow], Changes]
) -> bool:
    """Returns whether anything changed. `changes_to` gets the row under lock, so a token cannot get another URL."""
    async with database.session(Pace.SLOW) as session:
        row = await _lock_row(session, lane)
        changed = {name: value for name, value in changes_to(row).items() if getattr(row, name) != value}
        if changed.keys() & _CALL_SETTINGS:
            changed |= dict.fromkeys(_OBSERVED_COLUMNS) | {"bad_share": 0, "revision": row.revision + 1}
            changed["probe_at"] = row.probe_at and func.runscore_now()
        if "endpoint" in changed:
            if row.kind == EvaluatorKind.HTTP:
                changed |= dict.fromkeys(_FROM_CONFIG)
            await (await session.connection()).execute(text(_POST_AFRESH), lane._asdict())
        if "max_per_minute" in changed:
            changed["next_call_at"] = None
        if "settle_secs" in changed:
            await (await session.connection()).execute(text(_SETTLE_AFRESH), lane._asdict())
        row.sqlmodel_update(changed)
    if changed.keys() & Reach._fields:
        await drop_work_out_of_reach(database, lane, Reach(row.filters, row.sample_rate))
    return bool(changed)


async def delete_evaluator(database: Database, lane: Lane) -> None:
    """The evaluator's results and coverage stay, in case an evaluator of the same name is made again."""
    async with database.session(Pace.SLOW) as session:
        await session.delete(await _lock_row(session, lane))
        await session.flush()
        for statement in _DELETE_LANE_WORK:
            await (await session.connection()).execute(text(statement), lane._asdict())


async def _lock_row(session: AsyncSession, lane: Lane) -> EvaluatorRow:
    row = await session.get(EvaluatorRow, tuple(lane), with_for_update=True)
    if row is None:
        raise UnknownEvaluatorError
    return row
