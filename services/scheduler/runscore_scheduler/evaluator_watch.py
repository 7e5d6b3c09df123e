"""Keeps the evaluator's `/config` and health in Postgres."""

import asyncio
import logging
from contextlib import suppress

from runscore_runtime.backends import Backends
from runscore_runtime.evaluator_client import EvaluatorClient, NoReplyError, ProtocolError
from runscore_runtime.waiting import pause
from runscore_store import evaluator_status
from runscore_store.database import StoreUnavailableError
from runscore_store.evaluator_status import AdvertisedConfig

log = logging.getLogger(__name__)

_FIRST_RETRY_SECS = 1
_LAST_RETRY_SECS = 30
_TEN_YEARS_SECS = 10 * 365 * 24 * 3600


async def watch_evaluator(backends: Backends) -> None:
    settings = backends.settings
    await _register(backends)
    if not settings.evaluator_endpoint:
        log.info("EVALUATOR_ENDPOINT is not set: events are stored, and nothing is scored")
        return
    retry_secs, last_fault = _FIRST_RETRY_SECS, None
    async with EvaluatorClient.from_settings(settings) as evaluator:
        while True:
            health_error, config = await asyncio.gather(_read_health(evaluator), _read_config(evaluator))
            fault = config if isinstance(config, str) else None
            try:
                await evaluator_status.note_check(
                    backends.database, settings.evaluator_endpoint, health_error, config
                )
            except StoreUnavailableError as error:
                fault = str(error)
            if fault and fault != last_fault:
                log.warning("the evaluator's /config is not up to date: %s", fault)
            last_fault = fault
            interval = settings.evaluator_config_refresh_secs
            await pause(min(interval, retry_secs) if fault or health_error else interval)
            retry_secs = min(retry_secs * 2, _LAST_RETRY_SECS) if fault or health_error else _FIRST_RETRY_SECS


async def _register(backends: Backends) -> None:
    while True:
        with suppress(StoreUnavailableError):
            return await evaluator_status.register(backends.database, backends.settings.evaluator_endpoint)
        await pause(_FIRST_RETRY_SECS)


async def _read_health(evaluator: EvaluatorClient) -> str | None:
    try:
        reply = await evaluator.get("/health")
    except NoReplyError as error:
        return str(error)
    return None if reply.is_success else reply.describe_refusal()


async def _read_config(evaluator: EvaluatorClient) -> AdvertisedConfig | str:
    try:
        reply = await evaluator.get("/config")
        return parse_config(reply.json_object()) if reply.is_success else reply.describe_refusal()
    except (NoReplyError, ProtocolError) as error:
        return str(error)


def parse_config(fields: dict[str, object]) -> AdvertisedConfig:
    def seconds(name: str) -> float | None:
        value = fields.get(name)
        if value is None:
            return None
        if isinstance(value, bool) or not isinstance(value, int | float):
            raise ProtocolError(f"{name} must be a number or null")
        return min(max(value, 0), _TEN_YEARS_SECS)

    return AdvertisedConfig(*map(seconds, AdvertisedConfig._fields))
