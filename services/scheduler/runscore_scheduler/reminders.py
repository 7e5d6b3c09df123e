"""Makes the streams again when the broker has lost them, and publishes the jobs whose messages are lost."""

from runscore_runtime.backends import Backends
from runscore_runtime.loops import Rounds, loop
from runscore_runtime.messaging.streams import ConsumerState
from runscore_store.database import clock
from runscore_store.records.jobs import queueing

_BATCH = 500


@loop("recovering lost messages", is_essential=True)
async def recover_lost_messages(backends: Backends) -> Rounds:
    """A job that is overdue in a busy queue is only waiting its turn. Reminding those would bury new work."""
    database, broker = backends.database, backends.broker
    while True:
        await broker.check(wait_secs=2)
        consumers = await backends.declare_streams()
        now = await clock.database_now(database)
        for (lane, queue), state in consumers.items():
            while state is not ConsumerState.BUSY:
                jobs = await queueing.take_overdue(database, lane, queue, now, _BATCH)
                await broker.publish(jobs)
                if len(jobs) < _BATCH:
                    break
        yield backends.settings.evaluator_poll_idle_secs
