"""The webhooks that organisations have set for themselves."""

from uuid import UUID

from sqlalchemy import delete, func
from sqlalchemy.dialects.postgresql import insert
from sqlmodel import col, select

from runscore_domain.errors import BadBodyError, NotFoundError
from runscore_store.database.connections import Database
from runscore_store.database.scope import Scope
from runscore_store.tables.alerts import DestinationRow, WebhookRow

_MOST = 10


async def load_destinations(database: Database, scope: Scope) -> list[DestinationRow]:
    listed = select(DestinationRow).where(DestinationRow.org_id == scope.org_id)
    return await database.read_all(scope, listed.order_by(col(DestinationRow.created_at)))


async def add_destination_if_new(
    database: Database, scope: Scope, destination_id: UUID, shown_url: str, sealed: bytes
) -> bool:
    """Returns False if the destination is stored already."""
    new = insert(DestinationRow).values(
        id=destination_id, org_id=scope.org_id, shown_url=shown_url, sealed=sealed
    )
    count = select(func.count()).select_from(DestinationRow).where(DestinationRow.org_id == scope.org_id)
    async with database.session() as session:
        is_new = bool((await session.exec(new.on_conflict_do_nothing())).rowcount)
        if (await session.exec(count)).one() > _MOST:
            raise BadBodyError(f"the limit is {_MOST} webhooks; remove one first")
        return is_new


async def remove_destination(database: Database, scope: Scope, destination_id: UUID) -> DestinationRow:
    """The posts that were still queued for the destination are deleted too."""
    async with database.session() as session:
        row = await session.get(DestinationRow, destination_id, with_for_update=True)
        if row is None or row.org_id != scope.org_id:
            raise NotFoundError("no webhook has that id")
        await session.delete(row)
        await session.exec(delete(WebhookRow).where(col(WebhookRow.destination) == destination_id.bytes))
        return row
