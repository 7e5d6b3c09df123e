"""Asks the evaluator for its health and its config."""

import asyncio
import logging
from datetime import UTC, datetime

from runscore_contracts.measures import MeasureDefinition, check_thresholds
from runscore_contracts.status import EvaluatorStatus
from runscore_domain.errors import NoReplyError, ProtocolError
from runscore_runtime.evaluator_client.client import EvaluatorClient
from runscore_runtime.settings import Settings

log = logging.getLogger(__name__)

_TEN_YEARS_SECS = 10 * 365 * 24 * 3600
_QUICK_TIMEOUT_SECS = 5


async def check_health_and_config(evaluator: EvaluatorClient) -> EvaluatorStatus:
    status = EvaluatorStatus(endpoint=evaluator.endpoint, checked_at=datetime.now(UTC))
    await asyncio.gather(_read_health(evaluator, status), _read_config(evaluator, status))
    return status


async def probe_quickly(settings: Settings) -> EvaluatorStatus:
    """Checks the evaluator that `EVALUATOR_ENDPOINT` names, with a short time limit because a person is waiting."""
    async with EvaluatorClient.from_settings(settings, _QUICK_TIMEOUT_SECS) as evaluator:
        return await check_health_and_config(evaluator)


async def _read_health(evaluator: EvaluatorClient, status: EvaluatorStatus) -> None:
    try:
        reply = await evaluator.get("/health")
        status.health_error = None if reply.is_success else reply.describe_refusal()
    except NoReplyError as error:
        status.health_error = str(error)


async def _read_config(evaluator: EvaluatorClient, status: EvaluatorStatus) -> None:
    try:
        reply = await evaluator.get("/config")
        if not reply.is_success:
            raise ProtocolError(reply.describe_refusal())
        fields = reply.json_object()
        status.inactivity_timeout_secs, status.default_poll_interval_secs = (
            _clamped_seconds(name, fields.get(name))
            for name in ("inactivity_timeout_secs", "default_poll_interval_secs")
        )
        status.scores = _valid_definitions(fields.get("scores"))
    except (NoReplyError, ProtocolError) as error:
        status.config_error = str(error)


def _valid_definitions(declared: object) -> dict[str, MeasureDefinition]:
    """Leaves out a faulty definition, so that it costs neither the other definitions nor the timings."""
    found = {}
    for key, fields in declared.items() if isinstance(declared, dict) else ():
        try:
            definition = MeasureDefinition.model_validate(fields, extra="ignore")
            check_thresholds(definition.green, definition.amber, lower_is_better=definition.lower_is_better)
            found[key] = definition
        except ValueError:
            log.warning("/config: the definition of the score %.80r is faulty, and is not used", key)
    return found


def _clamped_seconds(name: str, value: object) -> float | None:
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise ProtocolError(f"{name} must be a number or null")
    return min(max(value, 0), _TEN_YEARS_SECS)
