from runscore_contracts import __version__
from runscore_contracts.states import Permission
from runscore_contracts.status import Backlog, Status
from runscore_domain.errors import BrokerUnavailableError
from runscore_runtime.auth.permissions import needs
from runscore_runtime.backends import Backends
from runscore_runtime.evaluator_client.probe import probe_quickly
from runscore_store.evaluators import reads
from runscore_store.faults import reports
from runscore_store.jobs import reads as jobs
from runscore_store.scope import Scope


@needs(Permission.EVALUATIONS_READ)
async def is_set(backends: Backends, scope: Scope) -> bool:
    return await backends.evaluator_is_set(scope)


@needs(Permission.EVALUATIONS_READ)
async def backlog(backends: Backends, scope: Scope) -> Backlog:
    return await jobs.backlog(backends.database, scope)


@needs(Permission.EVALUATIONS_READ)
async def status(backends: Backends, scope: Scope) -> Status:
    database, broker_error = backends.database, None
    try:
        await backends.broker.check()
    except BrokerUnavailableError as error:
        broker_error = str(error)
    if backends.own_endpoint(scope):
        evaluator = await probe_quickly(backends.settings)
    else:
        evaluator = await reads.status(database, scope.lane)
    return Status(
        version=__version__,
        broker_error=broker_error,
        evaluator=evaluator,
        backlog=await jobs.backlog(database, scope),
        faults=backends.faults.lasting() + await reports.of_others(database, backends.faults.process),
    )
