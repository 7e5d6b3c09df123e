"""Publishes sessions' ends. All organisations share their stream, so none may fill it faster than it empties."""

import asyncio
import time
from collections.abc import Sequence
from weakref import WeakKeyDictionary

from runscore_contracts.messages import SessionEnded
from runscore_runtime.messaging.broker import Broker
from runscore_store.database.scope import Scope

ENDS_A_SECOND = 2000
_ENDS_AT_ONCE = 50
# An end that would wait longer is left to the scheduler's sweep, which finds it in the outbox about as soon.
_LONGEST_WAIT_SECS = 1

_next_turn_by_org = WeakKeyDictionary[Broker, dict[int, float]]()


def announce_ends(broker: Broker, scope: Scope, session_ids: Sequence[str]) -> None:
    """Publishes in the background: at once, unless the organisation is sending more than `ENDS_A_SECOND`."""
    next_turns, now = _next_turn_by_org.setdefault(broker, {}), time.monotonic()
    for start in range(0, len(session_ids), _ENDS_AT_ONCE):
        turn = max(next_turns.get(scope.org_id, now), now)
        if turn - now > _LONGEST_WAIT_SECS:
            return
        ends = [
            SessionEnded(org_id=scope.org_id, session_id=one) for one in session_ids[start:][:_ENDS_AT_ONCE]
        ]
        next_turns[scope.org_id] = turn + len(ends) / ENDS_A_SECOND
        broker.soon(_publish_after(broker, turn - now, ends))


async def _publish_after(broker: Broker, seconds: float, ends: list[SessionEnded]) -> None:
    await asyncio.sleep(seconds)
    await broker.publish(ends)
