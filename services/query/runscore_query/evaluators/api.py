"""How the pipeline is doing."""

from fastapi import APIRouter

from runscore_contracts import __version__
from runscore_contracts.api import Status
from runscore_contracts.states import Permission
from runscore_domain.dashboards import AlertList
from runscore_runtime.auth.bearer import needs
from runscore_runtime.backends import UsesBackends
from runscore_runtime.evaluator_client.probe import probe_quickly
from runscore_runtime.messaging.broker import BrokerUnavailableError
from runscore_store.alerts import writes as alerts
from runscore_store.evaluators import writes as evaluator_status
from runscore_store.jobs import reads as jobs

router = APIRouter(tags=["evaluations"])


@router.get("/alerts", dependencies=needs(Permission.EVALUATIONS_READ) + needs(Permission.DASHBOARDS_READ))
async def list_alerts(backends: UsesBackends) -> AlertList:
    """The alerts that are on now."""
    return AlertList(alerts=await alerts.current(backends.database))


@router.get("/status", dependencies=needs(Permission.EVALUATIONS_READ))
async def get_status(backends: UsesBackends) -> Status:
    """The broker, the backlog and the evaluator: asked now if this service knows it, else as last checked."""
    broker_error = None
    try:
        await backends.broker.check()
    except BrokerUnavailableError as error:
        broker_error = str(error)
    if backends.settings.evaluator_endpoint:
        evaluator = await probe_quickly(backends.settings)
    else:
        evaluator = await evaluator_status.read(backends.database)
    backlog = await jobs.backlog(backends.database)
    return Status(version=__version__, broker_error=broker_error, evaluator=evaluator, backlog=backlog)
