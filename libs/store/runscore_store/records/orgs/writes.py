"""Makes, changes and deletes organisations."""

from typing import Any

from sqlalchemy.dialects.postgresql import insert

from runscore_contracts.orgs import Org
from runscore_domain.errors import ConflictError
from runscore_store.database.connections import Database, Pace
from runscore_store.database.scope import Scope
from runscore_store.records.orgs.reads import UnknownOrgError, org_from_row
from runscore_store.tables.orgs import OrgRow

_MARK = "UPDATE orgs SET deleted_at = runscore_now(), slug = 'deleted ' || id, name = '' WHERE id = $1"
_TABLES_EMPTIED_AT_ONCE = ("api_keys", "memberships", "destinations", "webhooks", "dashboards", "evaluators")


async def create_org(database: Database, slug: str, name: str) -> OrgRow:
    new = insert(OrgRow).values(slug=slug, name=name).on_conflict_do_nothing().returning(OrgRow)
    async with database.session() as session:
        row: OrgRow | None = await session.scalar(new)
    if row is None:
        raise ConflictError(f"slug: an organisation already has {slug}")
    return row


async def change_org(database: Database, scope: Scope, changes: dict[str, Any]) -> tuple[Org, Org]:
    """Returns the organisation before and after the change."""
    async with database.session() as session:
        row = await session.get(OrgRow, scope.org_id, with_for_update={"key_share": True})
        if row is None or row.deleted_at:
            raise UnknownOrgError
        before = org_from_row(row)
        row.sqlmodel_update(changes | {"pruned_at": None})
        return before, org_from_row(row)


async def mark_org_deleted(database: Database, scope: Scope) -> None:
    """Makes the organisation unreachable and frees its slug. `upkeep` removes its sessions later."""
    async with database.transaction(Pace.SLOW) as connection:
        await connection.execute(_MARK, scope.org_id)
        for table in _TABLES_EMPTIED_AT_ONCE:
            await connection.execute(f"DELETE FROM {table} WHERE org_id = $1", scope.org_id)
