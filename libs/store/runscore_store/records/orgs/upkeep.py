"""Applies retention, and empties the organisations that have been deleted, a batch at a time."""

from sqlmodel import SQLModel

from runscore_store.database.connections import Database, Pace
from runscore_store.database.scope import Scope
from runscore_store.records.sessions import deleting

# No index has the time of arrival, which every write changes, so each look reads all of an organisation's sessions.
_DUE = """
SELECT id FROM orgs WHERE deleted_at IS NULL AND retention_days IS NOT NULL
    AND coalesce(pruned_at < runscore_now() - interval '1 hour', true)
"""
_OLD_STRAY_LABELS = """
DELETE FROM labels l WHERE org_id = $1 AND updated_at < runscore_now() - make_interval(days => $2)
    AND NOT EXISTS (SELECT FROM sessions s WHERE s.org_id = $1 AND s.session_id = l.session_id)
"""
_DONE = "UPDATE orgs SET pruned_at = runscore_now() WHERE id = $1 AND retention_days = $2"
# The minute gives requests that were under way when the organisation was deleted the time to end.
_IS_QUIET = "SELECT deleted_at < runscore_now() - interval '1 minute' FROM orgs WHERE id = $1"
_DELETE_PEOPLE_WITHOUT_ORG = """
DELETE FROM people WHERE email IS DISTINCT FROM $1 AND NOT EXISTS (SELECT FROM memberships WHERE person_id = people.id)
"""
_ROWS_AT_ONCE = 20_000


async def load_orgs_due_for_pruning(database: Database) -> list[Scope]:
    return [Scope(org_id, actor="retention") for (org_id,) in await database.fetch(_DUE)]


async def prune_batch_past_retention(database: Database, scope: Scope) -> bool:
    """Returns whether more sessions may be left to delete."""
    days = await database.fetchval("SELECT retention_days FROM orgs WHERE id = $1", scope.org_id)
    if days is None:
        return False
    expired = deleting.sessions_past_retention(days)
    deleted = await deleting.delete_session_batch(database, scope, expired, f"older than {days} days")
    if not (deleted or await deleting.count_selected_sessions(database, scope, expired, 1)):
        async with database.connection() as connection:
            await connection.execute(_OLD_STRAY_LABELS, scope.org_id, days)
            await connection.execute(_DONE, scope.org_id, days)
    return deleted > 0


async def load_deleted_orgs(database: Database) -> list[Scope]:
    rows = await database.fetch("SELECT id FROM orgs WHERE deleted_at IS NOT NULL")
    return [Scope(org_id) for (org_id,) in rows]


async def purge_batch_from_deleted_org(database: Database, admin_email: str | None, scope: Scope) -> bool:
    """Returns whether more sessions may be left to delete."""
    is_quiet = await database.fetchval(_IS_QUIET, scope.org_id)
    if await deleting.delete_session_batch(database, scope, deleting.EVERY_SESSION, recorded_as=None):
        return True
    if is_quiet and not await deleting.count_selected_sessions(database, scope, deleting.EVERY_SESSION, 1):
        await _delete_org_and_remaining_rows(database, scope.org_id, admin_email)
    return False


async def _delete_org_and_remaining_rows(database: Database, org_id: int, admin_email: str | None) -> None:
    async with database.connection(Pace.SLOW) as connection:
        for table in reversed(SQLModel.metadata.sorted_tables):
            some = f"SELECT ctid FROM {table.name} WHERE org_id = $1 LIMIT {_ROWS_AT_ONCE}"
            delete = f"DELETE FROM {table.name} WHERE ctid = ANY(ARRAY({some}))"
            while "org_id" in table.c and await connection.execute(delete, org_id) != "DELETE 0":
                pass
        await connection.execute(_DELETE_PEOPLE_WITHOUT_ORG, admin_email)
        await connection.execute("DELETE FROM orgs WHERE id = $1", org_id)
