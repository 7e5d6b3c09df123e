"""Keeps the row of the evaluator `default` in step with the schedulers' `EVALUATOR_ENDPOINT`."""

import asyncio
import logging

from runscore_runtime.backends import Backends
from runscore_runtime.loops import Rounds, loop
from runscore_store.database import clock
from runscore_store.records.evaluators.env_evaluator import vouching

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
    async def vouch(_: Backends) -> Rounds:
        async with vouching(database, endpoint) as voucher:
            vouched_at = await clock.now(database)
            while True:
                now = await clock.now(database)
                any_has_one = await voucher.renew()
                if any_has_one:
                    vouched_at = now
                has_waited = (now - vouched_at).total_seconds() >= _OFF_AFTER_SECS
                if (
                    not any_has_one
                    and (has_waited or not is_registered.is_set())
                    and await voucher.turn_off()
                ):
                    log.warning(_TURNED_OFF)
                if not (endpoint or is_registered.is_set()):
                    log.info(
                        "EVALUATOR_ENDPOINT is not set: %s", _ANOTHER_HAS_IT if any_has_one else _NONE_HAS_IT
                    )
                is_registered.set()
                yield backends.settings.scaled(_LOOK_EVERY_SECS)

    await vouch(backends)
