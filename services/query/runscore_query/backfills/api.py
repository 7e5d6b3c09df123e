from typing import Annotated

from fastapi import APIRouter, Query, Response

from runscore_contracts.backfills import Backfill, BackfillCount, BackfillList
from runscore_contracts.queries.changes import BackfillRequest
from runscore_domain.errors import BadQueryError
from runscore_query.backfills import service
from runscore_query.web.input_guards import SmallBodyRoute
from runscore_query.web.routes import serve
from runscore_runtime.auth.bearer import Scope, scope_for
from runscore_runtime.backends import UsesBackends

router = APIRouter(prefix="/backfills", tags=["backfills"], route_class=SmallBodyRoute)


@router.post("", status_code=202, responses={200: {"model": BackfillCount}})
async def create_backfill(
    query: Annotated[BackfillRequest, Query()],
    backends: UsesBackends,
    response: Response,
    body: BackfillRequest | None = None,
    scope: Scope = scope_for(service.start_backfill),
) -> Backfill | BackfillCount:
    """Score every matching session again. The filters are those of the sessions list, in the body or the query.

    A filter that is empty or null is refused. If one with the same filters is running, that is the answer.
    """
    in_body = body.model_dump(exclude_defaults=True) if body else {}
    if twice := in_body.keys() & query.fields_in_use(BackfillRequest):
        raise BadQueryError(f"{min(twice)}: is in both the query and the body")
    request = query.model_copy(update=in_body)
    if request.dry_run:
        response.status_code = 200
        return await service.count_and_estimate(backends, scope, request)
    return await service.start_backfill(backends, scope, request)


serve(router.get(""), service.list_backfills, into=BackfillList)
serve(router.get("/{backfill_id}"), service.get_backfill)
serve(router.post("/{backfill_id}/cancel"), service.cancel_backfill)
serve(router.post("/{backfill_id}/resume"), service.resume_backfill)
