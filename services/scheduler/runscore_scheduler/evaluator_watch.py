"""Keeps in Postgres whether the environment's evaluator is on, and each evaluator's `/config` and health."""

import asyncio
import logging
import time

from runscore_runtime.backends import Backends
from runscore_runtime.evaluator_client.probe import probe
from runscore_runtime.evaluator_client.targets import Service, Target
from runscore_runtime.lanes import for_each_evaluator, work_for
from runscore_runtime.loops import Rounds, loop
from runscore_store.database import clock
from runscore_store.records.evaluators import reads, writes
from runscore_store.records.evaluators.vouching import vouching
from runscore_store.tables.evaluators import EvaluatorRow

log = logging.getLogger(__name__)

_LOOK_EVERY_SECS = 2
# Long enough for the scheduler that has the variable to be restarted, or to reconnect.
_OFF_AFTER_SECS = 60
_FIRST_RETRY_SECS = 1
_LAST_RETRY_SECS = 30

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


async def _watch(backends: Backends, evaluator: EvaluatorRow, target: Target) -> None:
    if not isinstance(target, Service):
        # A provider has no such routes.
        return
    lane, client = evaluator.lane, target.client
    database, refresh_secs = backends.database, backends.settings.evaluator_config_refresh_secs

    @loop(work_for(lane, "checking"))
    async def check_now_and_then(_: Backends) -> Rounds:
        retry_secs, last_fault = _FIRST_RETRY_SECS, None
        while True:
            found = await probe(client)
            await writes.note_check(database, lane, evaluator.revision, found)
            fault = found.config_error or found.health_error
            if fault and fault != last_fault:
                log.warning("checking /config and /health of the evaluator %s: %s", lane.evaluator, fault)
            last_fault = fault
            next_at = time.monotonic() + (
                min(refresh_secs, backends.settings.scaled(retry_secs)) if fault else refresh_secs
            )
            retry_secs = min(retry_secs * 2, _LAST_RETRY_SECS) if fault else _FIRST_RETRY_SECS
            while (left_secs := next_at - time.monotonic()) > 0:
                yield min(left_secs, backends.settings.scaled(_LOOK_EVERY_SECS))
                # Taking over from another endpoint clears what was known.
                if not (await reads.status(database, lane)).checked_at:
                    break

    await check_now_and_then(backends)


read_configs = for_each_evaluator(_watch)
