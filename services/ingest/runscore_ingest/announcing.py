"""Publishes sessions' ends. All organisations share their stream, so none may fill it faster than it empties."""

import time
from collections.abc import Sequence
from weakref import WeakKeyDictionary

from runscore_contracts.messages import SessionEnded
from runscore_runtime.messaging.broker import Broker
from runscore_store.database.scope import Scope

_ENDS_A_SECOND = 200

# For each organisation, this is the time at which it has its whole allowance again.
_rested_at_by_org = WeakKeyDictionary[Broker, dict[int, float]]()


def announce_ends(broker: Broker, scope: Scope, session_ids: Sequence[str]) -> None:
    """Publishes each end on its session's subject. Past the organisation's allowance, one message stands for all."""
    rested_at, now = _rested_at_by_org.setdefault(broker, {}), time.monotonic()
    busy_until = max(rested_at.get(scope.org_id, now), now) + len(session_ids) / _ENDS_A_SECOND
    if busy_until <= now + 1:
        rested_at[scope.org_id] = busy_until
        ends = [SessionEnded(org_id=scope.org_id, session_id=session_id) for session_id in session_ids]
    else:
        ends = [
            SessionEnded(org_id=scope.org_id, session_id=session_ids[0], is_one_of_many=len(session_ids) > 1)
        ]
    broker.soon(broker.publish(ends))
