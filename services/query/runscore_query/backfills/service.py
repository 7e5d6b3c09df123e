from uuid import UUID, uuid4

from runscore_contracts.backfills import Backfill, BackfillCount
from runscore_contracts.fields import split_commas
from runscore_contracts.queries.changes import BackfillRequest
from runscore_contracts.states import Permission
from runscore_query.backfills.estimating import estimate_backfill
from runscore_query.evaluators.choosing import choose_evaluators
from runscore_runtime.auth.permissions import needs
from runscore_runtime.backends import Backends
from runscore_runtime.slices import resolve_slice
from runscore_store.database.connections import Pace
from runscore_store.database.one_transaction import one_transaction
from runscore_store.database.scope import Scope
from runscore_store.records import audit
from runscore_store.records.backfills import reads, writes


@needs(Permission.EVALUATIONS_TRIGGER)
async def count_and_estimate(backends: Backends, scope: Scope, request: BackfillRequest) -> BackfillCount:
    """Returns each evaluator's count and cost. While no evaluator is enabled, it still counts the sessions."""
    rows = await backends.evaluators(scope)
    if request.evaluator or any(row.enabled for row in rows):
        rows = choose_evaluators(rows, request.evaluator)
    rows = [row for row in rows if not row.is_external]
    slice = await resolve_slice(backends, scope, request)
    estimates = {row.name: await estimate_backfill(backends, slice, row) for row in rows}
    return BackfillCount(
        dry_run=True, total=sum(one.total for one in estimates.values()), evaluators=estimates
    )


@needs(Permission.EVALUATIONS_TRIGGER)
async def start_backfill(
    backends: Backends, scope: Scope, request: BackfillRequest, backfill_id: UUID | None = None
) -> Backfill:
    """Two requests with the same `backfill_id` start one backfill."""
    evaluators = choose_evaluators(await backends.evaluators(scope), request.evaluator)
    is_repeated = backfill_id and await find_backfill(backends, scope, backfill_id)
    slice = await resolve_slice(backends, scope, request)
    async with one_transaction(backends.database, Pace.SLOW) as change:
        backfill = await writes.create_backfill(change, slice, evaluators, backfill_id or uuid4())
        if not is_repeated:
            names = ", ".join(evaluator.name for evaluator in evaluators)
            await audit.add_audit_entry(
                change.held, scope, "backfill.started", str(backfill.id), names, backfill.total
            )
    return backfill


@needs(Permission.EVALUATIONS_TRIGGER)
async def sampled_evaluator_names(backends: Backends, scope: Scope, named: list[str]) -> list[str]:
    """Returns the named evaluators that have a sample, which naming them overrides."""
    rows = await backends.evaluators(scope)
    return [row.name for row in rows if row.name in split_commas(named) and row.sample_rate < 1]


@needs(Permission.EVALUATIONS_TRIGGER)
async def find_backfill(backends: Backends, scope: Scope, backfill_id: UUID) -> Backfill | None:
    return next(iter(await reads.list_backfills(backends.database, scope, backfill_id)), None)


@needs(Permission.EVALUATIONS_TRIGGER)
async def cancel_backfill(backends: Backends, scope: Scope, backfill_id: UUID) -> Backfill:
    """Cancel a backfill. The calls that are already open still end."""
    async with one_transaction(backends.database, Pace.SLOW) as change:
        backfill = await writes.cancel_backfill(change, scope, backfill_id)
        await audit.add_audit_entry(change.held, scope, "backfill.cancelled", str(backfill_id))
    return backfill


@needs(Permission.EVALUATIONS_TRIGGER)
async def resume_backfill(backends: Backends, scope: Scope, backfill_id: UUID) -> Backfill:
    """Resume a backfill that failures have paused. It then takes four times as many failures to pause it."""
    async with one_transaction(backends.database) as change:
        backfill = await writes.resume_backfill(change, scope, backfill_id)
        await audit.add_audit_entry(change.held, scope, "backfill.resumed", str(backfill_id))
    return backfill


@needs(Permission.EVALUATIONS_READ)
async def list_backfills(backends: Backends, scope: Scope) -> list[Backfill]:
    """List the running backfills, and then the latest others: 50 at most."""
    return await reads.list_backfills(backends.database, scope)


@needs(Permission.EVALUATIONS_READ)
async def get_backfill(backends: Backends, scope: Scope, backfill_id: UUID) -> Backfill:
    return await reads.get_backfill(backends.database, scope, backfill_id)
