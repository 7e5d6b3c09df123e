"""The alerts that are on, and what is remembered of those that were."""

from uuid import UUID

from sqlmodel import col, select

from runscore_contracts.alerts import Alert, AlertKind
from runscore_domain.alerts import AlertCondition, PastAlert
from runscore_store.database.connections import Database
from runscore_store.database.scope import Scope
from runscore_store.tables.alerts import AlertRow


async def load_active_alerts(database: Database, scope: Scope) -> list[Alert]:
    listed = select(AlertRow).where(AlertRow.org_id == scope.org_id, col(AlertRow.ended_at).is_(None))
    async with database.snapshot(scope) as session:
        rows = await session.exec(listed.order_by(col(AlertRow.started_at)))
        return [Alert.model_validate(row, from_attributes=True) for row in rows]


async def load_last_alerts_by_key(
    database: Database, scope: Scope, dashboard_id: UUID, kind: AlertKind
) -> dict[str | None, PastAlert]:
    its_own = select(AlertRow).where(
        AlertRow.org_id == scope.org_id, AlertRow.dashboard_id == dashboard_id, AlertRow.kind == kind
    )
    async with database.snapshot(scope) as session:
        return {
            row.key: PastAlert(
                AlertCondition(*(getattr(row, name) for name in AlertCondition._fields)),
                row.started_at,
                row.ended_at,
            )
            for row in await session.exec(its_own)
        }
