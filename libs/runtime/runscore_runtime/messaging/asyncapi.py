"""The AsyncAPI document of the subjects."""

from collections.abc import Sequence
from typing import Any

from faststream.nats import NatsBroker, NatsRouter
from faststream.specification import AsyncAPI

from runscore_contracts import __version__

_DESCRIPTION = (
    "Each subject is a JetStream work queue, and ends in whose message it is and a hash of a session's id."
    " A message only names work, so it may be lost, repeated or delayed."
)


def document(routers: Sequence[NatsRouter]) -> dict[str, Any]:
    broker = NatsBroker(specification_url="nats://nats:4222", routers=routers)
    specification = AsyncAPI(broker, title="Runscore", version=__version__, description=_DESCRIPTION)
    described: dict[str, Any] = specification.to_specification().to_jsonable()
    return described
