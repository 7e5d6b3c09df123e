"""Starts and ends alerts, and hands out their webhooks."""

from collections.abc import Callable, Sequence
from typing import NamedTuple
from uuid import UUID

from runscore_contracts.alerts import Alert, AlertKind
from runscore_domain.alerts import CLEAR_CHECKS_TO_END
from runscore_store.database import Database
from runscore_store.scope import Scope


class Finding(NamedTuple):
    dashboard_id: UUID
    kind: AlertKind
    key: str | None
    dashboard_name: str
    message: str


class Webhook(NamedTuple):
    position: int
    id: UUID
    destination: bytes
    body: str
    attempts: int
    expired: bool


_TAKE_TURN = """
INSERT INTO turns (work, taken_at) VALUES ('alerts', runscore_now())
ON CONFLICT (work) DO UPDATE SET taken_at = excluded.taken_at
WHERE turns.taken_at <= excluded.taken_at - make_interval(secs => $1) RETURNING true
"""
_START = """
INSERT INTO alerts (org_id, dashboard_id, kind, key, dashboard_name, message) VALUES ($1, $2, $3, $4, $5, $6)
RETURNING *
"""

# Only a destination's oldest webhook is ever due, so an end never overtakes its start.
_CLAIM = """
UPDATE webhooks SET attempts = attempts + 1, next_attempt_at = runscore_now() + make_interval(secs => $1)
WHERE position IN (SELECT min(position) FROM webhooks GROUP BY destination) AND next_attempt_at <= runscore_now()
RETURNING position, id, destination, body, attempts, created_at < runscore_now() - interval '1 day'
"""
_RETRY = (
    "UPDATE webhooks SET next_attempt_at = runscore_now() + make_interval(secs => $2) WHERE position = $1"
)


async def take_turn(database: Database, every_secs: float) -> bool:
    """Of all the schedulers, one checks in each interval."""
    async with database.connection() as connection:
        return bool(await connection.fetchval(_TAKE_TURN, every_secs))


async def apply(
    database: Database,
    scope: Scope,
    findings: Sequence[Finding],
    unchecked: set[UUID],
    destinations: list[bytes],
    write: Callable[[Alert, bool], str],
) -> None:
    """Starts and ends alerts, and queues their webhooks in the same transaction."""
    async with database.transaction() as connection:
        await connection.execute("LOCK TABLE alerts IN EXCLUSIVE MODE")
        found = {finding[:3]: finding for finding in findings}
        changes: list[tuple[Alert, bool]] = []
        for row in await connection.fetch(
            "SELECT * FROM alerts WHERE org_id = $1 AND dashboard_id <> ALL($2)",
            scope.org_id,
            list(unchecked),
        ):
            still_on = found.pop((row["dashboard_id"], row["kind"], row["key"]), None)
            clear_checks = 0 if still_on else row["clear_checks"] + 1
            if clear_checks < CLEAR_CHECKS_TO_END:
                update = "UPDATE alerts SET clear_checks = $2, message = coalesce($3, message) WHERE id = $1"
                await connection.execute(update, row["id"], clear_checks, still_on and still_on.message)
            else:
                await connection.execute("DELETE FROM alerts WHERE id = $1", row["id"])
                changes.append((Alert(**row), False))
        for finding in found.values():
            changes += [
                (Alert(**row), True) for row in await connection.fetch(_START, scope.org_id, *finding)
            ]
        await connection.executemany(
            "INSERT INTO webhooks (org_id, destination, body) VALUES ($1, $2, $3)",
            [
                (scope.org_id, destination, write(*change))
                for change in changes
                for destination in destinations
            ],
        )


async def claim_webhooks(database: Database, lease_secs: float) -> list[Webhook]:
    async with database.connection() as connection:
        return [Webhook(*row) for row in await connection.fetch(_CLAIM, lease_secs)]


async def settle_webhook(database: Database, webhook: Webhook, retry_in_secs: float | None) -> None:
    async with database.connection() as connection:
        if retry_in_secs is None:
            await connection.execute("DELETE FROM webhooks WHERE position = $1", webhook.position)
        else:
            await connection.execute(_RETRY, webhook.position, retry_in_secs)
