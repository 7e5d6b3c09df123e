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
    rows = await database.read_all(scope, listed.order_by(col(AlertRow.started_at)))
    return [Alert.model_validate(row, from_attributes=True) for row in rows]


async def load_last_alerts_by_key(
    database: Database, scope: Scope, dashboard_id: UUID, kind: AlertKind
) -> dict[str | None, PastAlert]:
    ours = select(AlertRow).where(AlertRow.org_id == scope.org_id)
    its_own = ours.where(AlertRow.dashboard_id == dashboard_id, AlertRow.kind == kind)
    found = {}
    for row in await database.read_all(scope, its_own):
        condition = AlertCondition(*(getattr(row, name) for name in AlertCondition._fields))
        found[row.key] = PastAlert(condition, row.started_at, row.ended_at)
    return found
