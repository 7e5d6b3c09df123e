"""With no server to ask, `runscore doctor` tries what a server started from this shell would use."""

import logging
from collections.abc import Awaitable

from runscore_cli.commands.doctor import MARKS_BY_TONE, CheckResult
from runscore_domain.errors import SettingsError, UnavailableError
from runscore_domain.health import health_from_check
from runscore_runtime.evaluator_client.probe import probe_quickly
from runscore_runtime.messaging.broker import Broker
from runscore_runtime.settings import load_settings
from runscore_store.database.connections import Database


async def _run_check(check: str, attempt: Awaitable[None]) -> CheckResult:
    try:
        await attempt
    except UnavailableError as error:
        return CheckResult(check, "FAIL", str(error), error.fix)
    return CheckResult(check, "ok", "answers")


async def examine_environment() -> list[CheckResult]:
    logging.disable(logging.WARNING)
    results = []
    try:
        settings = load_settings()
        if settings.database_url:
            async with Database(settings.required("database_url")) as database:
                results.append(await _run_check("database", database.check()))
        if settings.nats_url:
            async with Broker(settings) as broker:
                results.append(await _run_check("broker", broker.check(wait_secs=3)))
        if settings.evaluator_endpoint:
            health = health_from_check(probed := await probe_quickly(settings))
            detail = f"{probed.endpoint}: {health.detail}"
            results.append(CheckResult("evaluator", MARKS_BY_TONE[health.tone], detail, health.fix))
    except SettingsError as error:
        results.append(CheckResult("settings", "FAIL", str(error), "Correct the variable."))
    return results
