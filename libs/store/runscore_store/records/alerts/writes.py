"""Starts and ends alerts, and hands out their webhooks."""

from collections.abc import Callable, Sequence
from typing import NamedTuple
from uuid import UUID

from runscore_contracts.alerts import Alert, AlertKind, Ending
from runscore_contracts.dashboards import Dashboard
from runscore_domain.alerts import CLEAR_CHECKS_TO_END, AlertCondition, AlertStateByKey, is_key_watched
from runscore_store.database.connections import Connection, Database
from runscore_store.database.scope import Scope


class AlertCheck(NamedTuple):
    board: Dashboard
    kind: AlertKind
    found: AlertStateByKey


class QueuedPost(NamedTuple):
    position: int
    id: UUID
    destination: bytes
    body: str
    org_id: int
    attempts: int
    expired: bool


_TAKE_TURN = """
INSERT INTO turns (work, taken_at) VALUES ('alerts', runscore_now())
ON CONFLICT (work) DO UPDATE SET taken_at = excluded.taken_at
WHERE turns.taken_at <= excluded.taken_at - make_interval(secs => $1) RETURNING true
"""
_START = """
INSERT INTO alerts (org_id, dashboard_id, kind, key, dashboard_name, message, level, fell_at, lower_is_better, why)
VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10) RETURNING *
"""
# A regression that was turned off is remembered for as long as its dashboard, because it marks an accepted level.
_FORGET = "DELETE FROM alerts WHERE id = $1 AND NOT ($2 AND dashboard_id IN (SELECT id FROM dashboards))"
_QUEUE_POST = "INSERT INTO webhooks (org_id, destination, body) VALUES ($1, $2, $3)"

# Only a destination's oldest webhook is ever due, so an end never overtakes its start.
_CLAIM = """
UPDATE webhooks SET attempts = attempts + 1, next_attempt_at = runscore_now() + make_interval(secs => $1)
WHERE position IN (SELECT min(position) FROM webhooks GROUP BY destination) AND next_attempt_at <= runscore_now()
RETURNING position, id, destination, body, org_id, attempts,
    created_at < runscore_now() - interval '1 day'
"""
_RETRY = (
    "UPDATE webhooks SET next_attempt_at = runscore_now() + make_interval(secs => $2) WHERE position = $1"
)


async def claim_turn_to_check_alerts(database: Database, every_secs: float) -> bool:
    """Returns True to only one of all the schedulers in each interval."""
    return bool(await database.fetchval(_TAKE_TURN, every_secs))


async def start_and_end_alerts(
    database: Database,
    scope: Scope,
    checks: Sequence[AlertCheck],
    unchecked: set[UUID],
    destinations: list[bytes],
    write: Callable[[Alert, Ending | None], str],
) -> None:
    """Starts and ends alerts, and queues their webhooks in the same transaction."""
    by_kind = {(check.board.id, check.kind): check for check in checks}
    troubles = {
        (board.id, kind, key): (board.name, *trouble)
        for board, kind, found in checks
        for key, trouble in found.items()
        if isinstance(trouble, AlertCondition) and is_key_watched(kind, key, board.definition.display)
    }
    async with database.transaction() as connection:
        await connection.execute("LOCK TABLE alerts IN EXCLUSIVE MODE")
        changes: list[tuple[Alert, Ending | None]] = []
        known = "SELECT * FROM alerts WHERE org_id = $1 AND dashboard_id <> ALL($2)"
        for row in await connection.fetch(known, scope.org_id, list(unchecked)):
            alert = Alert(**row)
            state = _checked_alert_state(alert, by_kind.get((alert.dashboard_id, alert.kind)))
            if not row["ended_at"]:
                troubles.pop((alert.dashboard_id, alert.kind, alert.key), None)
                ending = await _update_or_end_alert(connection, alert, state, row["clear_checks"])
                # The end of a failure group's alert is not announced, because it only means that the group is no longer
                # new.
                if ending and alert.kind is not AlertKind.FAILURE_GROUP:
                    changes.append((alert, ending))
            elif state is not Ending.RECOVERED:
                is_accepted = state is Ending.TURNED_OFF and alert.kind is AlertKind.REGRESSION
                await connection.execute(_FORGET, alert.id, is_accepted)
        for name, trouble in troubles.items():
            (started,) = await connection.fetch(_START, scope.org_id, *name, *trouble)
            changes.append((Alert(**started), None))
        posts = [(scope.org_id, to, write(*change)) for change in changes for to in destinations]
        await connection.executemany(_QUEUE_POST, posts)


def _checked_alert_state(alert: Alert, check: AlertCheck | None) -> AlertCondition | Ending:
    if not (check and is_key_watched(alert.kind, alert.key, check.board.definition.display)):
        return Ending.TURNED_OFF
    return check.found.get(alert.key, Ending.TOO_LITTLE_DATA)


async def _update_or_end_alert(
    connection: Connection, alert: Alert, state: AlertCondition | Ending, clear_checks: int
) -> Ending | None:
    if isinstance(state, AlertCondition):
        update = "UPDATE alerts SET clear_checks = 0, message = $2, level = $3 WHERE id = $1"
        await connection.execute(update, alert.id, state.message, state.level)
        return None
    ends = clear_checks + 1 >= CLEAR_CHECKS_TO_END
    update = (
        "UPDATE alerts SET clear_checks = $2, ended_at = CASE WHEN $3 THEN runscore_now() END WHERE id = $1"
    )
    await connection.execute(update, alert.id, clear_checks + 1, ends)
    return state if ends else None


async def claim_due_posts(database: Database, lease_secs: float) -> list[QueuedPost]:
    return [QueuedPost(*row) for row in await database.fetch(_CLAIM, lease_secs)]


async def delete_or_reschedule_post(
    database: Database, webhook: QueuedPost, retry_in_secs: float | None
) -> None:
    if retry_in_secs is None:
        await database.execute("DELETE FROM webhooks WHERE position = $1", webhook.position)
    else:
        await database.execute(_RETRY, webhook.position, retry_in_secs)
