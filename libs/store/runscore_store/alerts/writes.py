"""The alerts that are on, and the outbox of their webhooks."""

from collections.abc import Callable, Sequence
from typing import NamedTuple
from uuid import UUID

from runscore_domain.dashboards import Alert, AlertKind
from runscore_store.database import Database

_CLEAR_CHECKS_TO_END = 3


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
UPDATE evaluator SET alerts_checked_at = now()
WHERE coalesce(alerts_checked_at <= now() - make_interval(secs => $1), true) RETURNING true
"""
_START = "INSERT INTO alerts (dashboard_id, kind, key, dashboard_name, message) VALUES ($1, $2, $3, $4, $5) RETURNING *"

# Only a destination's oldest webhook is ever due, so an end never overtakes its start.
_CLAIM = """
UPDATE webhooks SET attempts = attempts + 1, next_attempt_at = now() + make_interval(secs => $1)
WHERE position IN (SELECT min(position) FROM webhooks GROUP BY destination) AND next_attempt_at <= now()
RETURNING position, id, destination, body, attempts, created_at < now() - interval '1 day'
"""


async def current(database: Database) -> list[Alert]:
    async with database.connection() as connection:
        return [Alert(**row) for row in await connection.fetch("SELECT * FROM alerts ORDER BY started_at")]


async def take_turn(database: Database, every_secs: float) -> bool:
    """Of all the schedulers, one checks in each interval."""
    async with database.connection() as connection:
        return bool(await connection.fetchval(_TAKE_TURN, every_secs))


async def apply(
    database: Database,
    findings: Sequence[Finding],
    unchecked: set[UUID],
    destinations: list[bytes],
    write: Callable[[Alert, bool], str],
) -> None:
    """Starts and ends alerts, and queues their webhooks in the same transaction.

    An alert ends only after several clear checks, so that a score on the line does not set it off again and again.
    """
    async with database.transaction() as connection:
        await connection.execute("LOCK TABLE alerts IN EXCLUSIVE MODE")
        found = {finding[:3]: finding for finding in findings}
        changes: list[tuple[Alert, bool]] = []
        for row in await connection.fetch(
            "SELECT * FROM alerts WHERE dashboard_id <> ALL($1)", list(unchecked)
        ):
            still_on = found.pop((row["dashboard_id"], row["kind"], row["key"]), None)
            clear_checks = 0 if still_on else row["clear_checks"] + 1
            if clear_checks < _CLEAR_CHECKS_TO_END:
                update = "UPDATE alerts SET clear_checks = $2, message = coalesce($3, message) WHERE id = $1"
                await connection.execute(update, row["id"], clear_checks, still_on and still_on.message)
            else:
                await connection.execute("DELETE FROM alerts WHERE id = $1", row["id"])
                changes.append((Alert(**row), False))
        for finding in found.values():
            changes += [(Alert(**row), True) for row in await connection.fetch(_START, *finding)]
        await connection.executemany(
            "INSERT INTO webhooks (destination, body) VALUES ($1, $2)",
            [(destination, write(*change)) for change in changes for destination in destinations],
        )


async def claim_webhooks(database: Database, lease_secs: float) -> list[Webhook]:
    async with database.connection() as connection:
        return [Webhook(*row) for row in await connection.fetch(_CLAIM, lease_secs)]


async def settle_webhook(database: Database, webhook: Webhook, retry_in_secs: float | None) -> None:
    async with database.connection() as connection:
        if retry_in_secs is None:
            await connection.execute("DELETE FROM webhooks WHERE position = $1", webhook.position)
        else:
            retry = (
                "UPDATE webhooks SET next_attempt_at = now() + make_interval(secs => $2) WHERE position = $1"
            )
            await connection.execute(retry, webhook.position, retry_in_secs)
