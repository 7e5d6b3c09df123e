"""Keeps the evaluator's `/config` and health in Postgres."""

import logging
from contextlib import suppress

from runscore_runtime.backends import Backends
from runscore_runtime.evaluator_client.client import EvaluatorClient
from runscore_runtime.evaluator_client.probe import probe
from runscore_runtime.waiting import pause
from runscore_store.database import StoreUnavailableError
from runscore_store.evaluators import writes as evaluator_status

log = logging.getLogger(__name__)

_FIRST_RETRY_SECS = 1
_LAST_RETRY_SECS = 30


async def watch_evaluator(backends: Backends) -> None:
    settings = backends.settings
    await _register(backends)
    if not settings.evaluator_endpoint:
        log.info("EVALUATOR_ENDPOINT is not set: events are stored, and nothing is scored")
        return
    retry_secs, last_fault = _FIRST_RETRY_SECS, None
    async with EvaluatorClient.from_settings(settings) as evaluator:
        while True:
            found = await probe(evaluator)
            fault = found.config_error or found.health_error
            try:
                await evaluator_status.note_check(backends.database, found)
            except StoreUnavailableError as error:
                fault = str(error)
            if fault and fault != last_fault:
                log.warning("checking the evaluator's /config and /health: %s", fault)
            last_fault = fault
            interval = settings.evaluator_config_refresh_secs
            await pause(min(interval, retry_secs) if fault else interval)
            retry_secs = min(retry_secs * 2, _LAST_RETRY_SECS) if fault else _FIRST_RETRY_SECS


async def _register(backends: Backends) -> None:
    while True:
        with suppress(StoreUnavailableError):
            return await evaluator_status.register(backends.database, backends.settings.evaluator_endpoint)
        await pause(_FIRST_RETRY_SECS)
