"""Stores sample alerts. A page asks for one, and a scheduler sends it and records the destinations' answers."""

from typing import NamedTuple
from uuid import UUID

from sqlmodel import select

from runscore_store.database.connections import Database
from runscore_store.database.scope import Scope
from runscore_store.tables.alerts import SampleAlertRow

PATIENCE_SECS = 30
"""A sample alert that no scheduler has taken within this time is never sent."""

# Asking again within moments is a double click.
_ASK = """
INSERT INTO drills (dashboard_id, org_id) SELECT id, org_id FROM dashboards WHERE org_id = $1 AND id = $2
ON CONFLICT (dashboard_id) DO UPDATE SET asked_at = excluded.asked_at, is_taken = false, statuses = NULL
WHERE drills.asked_at < excluded.asked_at - interval '5 s'
"""
_TAKE = f"""
UPDATE drills SET is_taken = true FROM dashboards
JOIN orgs ON orgs.id = dashboards.org_id
WHERE dashboards.id = dashboard_id AND NOT is_taken
  AND (drills.org_id = $1 OR drills.org_id IN (SELECT org_id FROM destinations))
  AND asked_at > runscore_now() - interval '{PATIENCE_SECS} s'
RETURNING dashboard_id, dashboards.name, orgs.id, slug
"""


class SampleAlertRequest(NamedTuple):
    dashboard_id: UUID
    dashboard_name: str
    org_id: int
    slug: str


async def request_sample_alert(database: Database, scope: Scope, dashboard_id: UUID) -> None:
    await database.execute(_ASK, scope.org_id, dashboard_id)


async def claim_sample_alert_requests(database: Database, also_of: int | None) -> list[SampleAlertRequest]:
    """Claims the requests of the organisations that have webhooks of their own, and of the organisation `also_of`."""
    return [SampleAlertRequest(*row) for row in await database.fetch(_TAKE, also_of)]


async def record_sample_alert_statuses(
    database: Database, dashboard_id: UUID, statuses: list[int | None]
) -> None:
    await database.execute("UPDATE drills SET statuses = $2 WHERE dashboard_id = $1", dashboard_id, statuses)


async def load_last_sample_alert(
    database: Database, scope: Scope, dashboard_id: UUID
) -> SampleAlertRow | None:
    ours = select(SampleAlertRow).where(SampleAlertRow.org_id == scope.org_id)
    return await database.read_first(scope, ours.where(SampleAlertRow.dashboard_id == dashboard_id))
