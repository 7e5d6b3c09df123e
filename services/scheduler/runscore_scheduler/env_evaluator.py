"""Keeps the row of the evaluator `default` in step with the schedulers' `EVALUATOR_ENDPOINT`."""

import asyncio
import logging

from runscore_runtime.backends import Backends
from runscore_runtime.loops import Rounds, loop
from runscore_store.database import clock
from runscore_store.records.evaluators import env_evaluator

log = logging.getLogger(__name__)

_LOOK_EVERY_SECS = 2
# Long enough for the scheduler that has the variable to be restarted, or to reconnect.
_OFF_AFTER_SECS = 60

_TURNED_OFF = "no scheduler has EVALUATOR_ENDPOINT any more: runs that end from now on will need a backfill"
_NONE_HAS_IT = "only the evaluators that have been added score runs"
_ANOTHER_HAS_IT = "scoring goes on while another scheduler has it"


async def keep_registered(backends: Backends, is_registered: asyncio.Event) -> None:
    database, endpoint = backends.database, backends.settings.evaluator_endpoint

    @loop("registering the evaluator", is_essential=True)
    async def keep_in_step(_: Backends) -> Rounds:
        async with env_evaluator.holding_endpoint(database, endpoint) as connection:
            held_at = await clock.database_now(database)
            while True:
                now, is_starting = await clock.database_now(database), not is_registered.is_set()
                any_is_held = await env_evaluator.store_endpoint(connection, endpoint)
                held_at = now if any_is_held else min(held_at, now)
                is_due = is_starting or (now - held_at).total_seconds() >= _OFF_AFTER_SECS
                if is_due and not any_is_held and await env_evaluator.disable(connection):
                    log.warning(_TURNED_OFF)
                if is_starting and not endpoint:
                    consequence = _ANOTHER_HAS_IT if any_is_held else _NONE_HAS_IT
                    log.info("EVALUATOR_ENDPOINT is not set: %s", consequence)
                is_registered.set()
                yield backends.settings.scaled(_LOOK_EVERY_SECS)

    await keep_in_step(backends)
