"""Routes for backfills."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from runscore_contracts.api import Backfill, BackfillCount, BackfillList
from runscore_contracts.states import Permission
from runscore_domain.filters import BackfillRequest
from runscore_query.web.row_ids import row_id
from runscore_query.web.small_bodies import SmallBodyRoute
from runscore_runtime.auth.bearer import needs
from runscore_runtime.backends import UsesBackends
from runscore_runtime.http.errors import ApiError
from runscore_store.backfills import writes as backfills
from runscore_store.sessions import reads as sessions

router = APIRouter(prefix="/backfills", tags=["backfills"], route_class=SmallBodyRoute)


@router.post(
    "",
    dependencies=needs(Permission.EVALUATIONS_TRIGGER),
    status_code=202,
    responses={200: {"model": BackfillCount}},
)
async def create_backfill(
    query: Annotated[BackfillRequest, Query()],
    backends: UsesBackends,
    response: Response,
    body: BackfillRequest | None = None,
) -> Backfill | BackfillCount:
    """Score every matching session again. The filters are those of the sessions list, in the body or the query."""
    in_body = body.model_dump(exclude_defaults=True) if body else {}
    if twice := in_body.keys() & query.model_dump(exclude_defaults=True).keys():
        raise ApiError(400, f"{min(twice)}: is in both the query and the body")
    request = query.model_copy(update=in_body)
    evaluator_set = await backends.evaluator_is_set()
    if request.dry_run:
        response.status_code = 200
        return BackfillCount(
            dry_run=True,
            total=await sessions.count(backends.database, request, None, evaluator_set=evaluator_set),
        )
    if not evaluator_set:
        raise ApiError(503, "no evaluator is set; set EVALUATOR_ENDPOINT")
    return await backfills.create(backends.database, request)


@router.get("", dependencies=needs(Permission.EVALUATIONS_READ))
async def list_backfills(backends: UsesBackends) -> BackfillList:
    """Those that are running, and then the latest others: 50 at most."""
    return BackfillList(backfills=await backfills.latest(backends.database))


@router.get("/{backfill_id}", dependencies=needs(Permission.EVALUATIONS_READ))
async def get_backfill(backfill_id: str, backends: UsesBackends) -> Backfill:
    return await backfills.get(backends.database, row_id(backfill_id, "backfill"))


@router.post("/{backfill_id}/cancel", dependencies=needs(Permission.EVALUATIONS_TRIGGER))
async def cancel_backfill(backfill_id: str, backends: UsesBackends) -> Backfill:
    """The few jobs that it has in flight still end."""
    return await backfills.cancel(backends.database, row_id(backfill_id, "backfill"))
