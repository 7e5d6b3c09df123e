from typing import Annotated

from fastapi import APIRouter, Query

from runscore_contracts.labels import LabelReceipt, NewLabels
from runscore_contracts.limits import MIB
from runscore_contracts.queries.labels import LabelOptions
from runscore_contracts.sessions import Deleted
from runscore_query.labels import service
from runscore_query.web.input_guards import NO_BODY, SmallBodyRoute
from runscore_query.web.routes import serve
from runscore_runtime.auth.bearer import Scope, scope_for
from runscore_runtime.backends import UsesBackends


class _LabelsRoute(SmallBodyRoute):
    limit = 4 * MIB


router = APIRouter(tags=["labels"], route_class=_LabelsRoute)


@router.post("/labels")
async def add_labels(
    body: NewLabels,
    query: Annotated[LabelOptions, Query()],
    backends: UsesBackends,
    scope: Scope = scope_for(service.add_labels),
) -> LabelReceipt:
    """Needs `labels:add`, or for end users' feedback `events:add`. A bad label costs only itself.

    Each has `session_id`, `key` and `value`, and may have `comment`, `author`, `source`, `random` and `slice`. A value
    that does not fit its key's definition is refused.
    """
    return await service.add_labels(backends, scope, body, query)


serve(router.get("/labels"), service.list_labels)
serve(router.delete("/labels", dependencies=[NO_BODY]), service.delete_labels, into=Deleted)
