"""Makes an API route of a service function, whose signature already says what the route takes and gives."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any, get_type_hints
from uuid import UUID

from fastapi import Query
from pydantic import BaseModel

from runscore_contracts.queries import base
from runscore_query.web.paths import PathText, parse_row_id
from runscore_runtime.auth.bearer import Scope, scope_for
from runscore_runtime.auth.permissions import Guarded
from runscore_runtime.backends import UsesBackends


def serve(
    route: Callable[[Any], object],
    work: Guarded[..., Any],
    *,
    into: type[BaseModel] | None = None,
    field: str | None = None,
) -> None:
    """Serves `work` at a route, such as `router.get("/keys")`, with the permissions that it needs.

    Its parameters that have no default come from the request: a query model from the query string, any other model
    from the body, and a text or an id from the path. `into` is a reply with one field, which holds the result.
    With `field`, the reply is only that field of the result. The docstring of `work` describes the route.
    """
    signature = inspect.signature(work.function)
    _backends, _scope, *others = signature.parameters.values()
    wanted = {one.name: one.annotation for one in others if one.default is one.empty}
    id_names = [name for name, kind in wanted.items() if kind is UUID]

    async def endpoint(backends: Any, scope: Scope, **given: Any) -> object:
        ids = {name: parse_row_id(given[name], name.removesuffix("_id")) for name in id_names}
        result = await work(backends, scope, **given | ids)
        result = getattr(result, field) if field else result
        return into(**dict.fromkeys(into.model_fields, result)) if into else result

    annotations = {name: _request_annotation(kind) for name, kind in wanted.items()}
    annotations |= {"backends": UsesBackends, "scope": Annotated[Scope, scope_for(work)]}
    parameters = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, annotation=one)
        for name, one in annotations.items()
    ]
    reply = get_type_hints(signature.return_annotation)[field] if field else signature.return_annotation
    vars(endpoint)["__signature__"] = inspect.Signature(parameters, return_annotation=into or reply)
    endpoint.__name__, endpoint.__doc__ = work.function.__name__, work.function.__doc__
    route(endpoint)


def _request_annotation(kind: Any) -> Any:
    if issubclass(kind, BaseModel):
        return Annotated[kind, Query()] if issubclass(kind, base.Query) else kind
    return str if kind is UUID else PathText
