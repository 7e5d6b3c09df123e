"""Publishes each end on its session's subject. Organisations share the stream, so they take turns at filling it."""

from collections.abc import Sequence
from weakref import WeakKeyDictionary

from runscore_contracts.messages import SessionEnded
from runscore_runtime.backends import Backends
from runscore_runtime.loops import Rounds, loop
from runscore_runtime.messaging.broker import Broker
from runscore_runtime.messaging.waiting_ends import WaitingEnds
from runscore_store.database.scope import Scope

# A scheduler takes ends several times as fast, so the stream stays empty and nobody's end waits behind an import.
_ENDS_A_SECOND = 1500
_BATCH = 50

_waiting_by_broker = WeakKeyDictionary[Broker, WaitingEnds]()


def _waiting_ends(broker: Broker) -> WaitingEnds:
    return _waiting_by_broker.setdefault(broker, WaitingEnds())


def announce_ends(broker: Broker, scope: Scope, session_ids: Sequence[str]) -> None:
    waiting = _waiting_ends(broker)
    for session_id in session_ids:
        waiting.add(scope.org_id, session_id)


@loop("announcing ends")
async def publish_ends_in_turns(backends: Backends) -> Rounds:
    """The ends that still wait when the process stops are left to the sweep."""
    while True:
        org_id, session_ids = await _waiting_ends(backends.broker).take_next_batch(_BATCH)
        await backends.broker.publish([SessionEnded(org_id=org_id, session_id=one) for one in session_ids])
        yield (len(session_ids) - 1) / _ENDS_A_SECOND
