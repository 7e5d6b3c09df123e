"""Which organisations there are."""

from sqlmodel import select

from runscore_store.database import Database
from runscore_store.orgs.tables import OrgRow
from runscore_store.scope import Scope


async def every_scope(database: Database) -> list[Scope]:
    """For background work, which needs no permission."""
    async with database.snapshot() as session:
        return [Scope(org_id) for org_id in await session.exec(select(OrgRow.id))]
