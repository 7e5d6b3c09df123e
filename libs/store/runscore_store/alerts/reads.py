"""The alerts that are on."""

from sqlmodel import col, select

from runscore_contracts.alerts import Alert
from runscore_store.alerts.tables import AlertRow
from runscore_store.database import Database
from runscore_store.scope import Scope


async def current(database: Database, scope: Scope) -> list[Alert]:
    listed = select(AlertRow).where(AlertRow.org_id == scope.org_id).order_by(col(AlertRow.started_at))
    async with database.snapshot() as session:
        return [Alert.model_validate(row, from_attributes=True) for row in await session.exec(listed)]
