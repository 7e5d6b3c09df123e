"""The OpenAPI and AsyncAPI documents. They describe every service, whichever services run in this process."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from fastapi import APIRouter
from faststream.nats import NatsBroker, NatsRouter
from faststream.specification import AsyncAPI

from runscore_contracts import __version__
from runscore_contracts.status import Error
from runscore_runtime.backends import UsesBackends
from runscore_runtime.service import Service, build_app

_ABOUT_SUBJECTS = (
    "Each subject is a JetStream work queue, and ends in its owner and a hash of a session's id."
    " A message only names work, so it may be lost, repeated or delayed."
)
_ERROR = {
    "description": "400 bad query, 401 bad key, 403 missing permission, 404, 409, 413 too large, 422 bad body, 503.",
    "content": {"application/json": {"schema": {"$ref": "#/components/schemas/Error"}}},
}


def openapi_document(services: Sequence[Service]) -> dict[str, Any]:
    described = build_app(services).openapi()
    # FastAPI describes its own validation errors, which this API never sends.
    schemas = described["components"]["schemas"]
    del schemas["HTTPValidationError"], schemas["ValidationError"]
    schemas["Error"] = Error.model_json_schema()
    for operations in described["paths"].values():
        for operation in operations.values():
            operation["responses"].pop("422", None)
            operation["responses"] |= {"4XX": _ERROR, "503": _ERROR}
    return described


def documenting(load_all: Callable[[], Sequence[Service]]) -> Service:
    router = APIRouter()
    build = cache(lambda: openapi_document(load_all()))

    @router.get("/openapi.json")
    @router.get("/v1/openapi.json")
    def openapi() -> dict[str, Any]:
        return build()

    @router.get("/v1/asyncapi.json")
    def subjects(backends: UsesBackends) -> dict[str, Any]:
        publishers = NatsRouter()
        backends.broker.streams.add_publishers(publishers)
        subscribers = [service.subscribe(backends).router for service in load_all() if service.subscribe]
        broker = NatsBroker(specification_url="nats://nats:4222", routers=[publishers, *subscribers])
        described = AsyncAPI(broker, title="Runscore", version=__version__, description=_ABOUT_SUBJECTS)
        return dict(described.to_specification().to_jsonable())

    return Service(unprefixed=[router])
