"""What sets the evaluator `default` apart: its URL and its token come from the environment.

The schedulers keep its row in step with `EVALUATOR_ENDPOINT`. To all other code it is an evaluator like any other.
"""

from runscore_contracts.evaluators import EvaluatorChange
from runscore_contracts.messages import Lane
from runscore_contracts.status import EvaluatorStatus
from runscore_domain.errors import BadBodyError, ConflictError
from runscore_domain.redaction.masking import Redactor
from runscore_runtime import sealing
from runscore_runtime.evaluator_client.probe import probe_quickly
from runscore_runtime.settings import Settings
from runscore_store.database.scope import ENV_EVALUATOR_LANE
from runscore_store.tables.evaluators import EvaluatorRow

_IS_FROM_ENV = "the evaluator default is the one that EVALUATOR_ENDPOINT names"


def use_own_endpoint(settings: Settings, evaluator: EvaluatorRow) -> None:
    """A process calls `default` only at its own `EVALUATOR_ENDPOINT`, which is what its token is for."""
    if evaluator.is_configured_by_env:
        evaluator.endpoint = settings.evaluator_endpoint
        evaluator.enabled = settings.evaluator_endpoint is not None


def token_for(settings: Settings, evaluator: EvaluatorRow) -> str | None:
    if evaluator.is_configured_by_env:
        return settings.evaluator_token.get_secret_value() if settings.evaluator_token else None
    if evaluator.sealed_token and evaluator.endpoint:
        lane = Lane(evaluator.org_id, evaluator.token_sealed_as or evaluator.name)
        owner = sealing.token_owner(lane, evaluator.endpoint)
        return sealing.unseal(settings, owner, evaluator.sealed_token)
    return None


def refuse_to_create_or_delete(lane: Lane) -> None:
    if lane == ENV_EVALUATOR_LANE:
        raise ConflictError(f"name: {_IS_FROM_ENV}; set or unset that, or pause it")


def allowed_change(evaluator: EvaluatorRow, change: EvaluatorChange) -> EvaluatorChange:
    """Refuses a URL, a token or a rubric for `default`, and drops those fields where they are empty."""
    if not evaluator.is_configured_by_env:
        return change
    if change.url or change.token or change.judge:
        raise BadBodyError(f"{_IS_FROM_ENV}, so it takes no url, token or judge")
    return EvaluatorChange.model_construct(change.model_fields_set - {"url", "judge"}, **dict(change))


async def refresh_status(
    settings: Settings, evaluators: list[EvaluatorRow], redactor: Redactor | None
) -> EvaluatorStatus:
    """Returns the last check of `default`. A process that has the variable checks now, and updates the given row."""
    for evaluator in evaluators:
        if evaluator.is_configured_by_env:
            if settings.evaluator_endpoint:
                found = await probe_quickly(settings)
                if redactor:
                    found.health_error = redactor.masked_value(found.health_error)
                    found.config_error = redactor.masked_value(found.config_error)
                evaluator.sqlmodel_update(found.model_dump())
            return EvaluatorStatus(**evaluator.model_dump())
    return EvaluatorStatus()
