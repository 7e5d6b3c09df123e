"""The AsyncAPI document of the subjects."""

from typing import Any

from faststream.nats import NatsBroker
from faststream.specification import AsyncAPI

from runscore_contracts import __version__
from runscore_contracts.messages import JobDue, Queue, SessionEnded

_QUEUES = {
    Queue.ENDED: (SessionEnded, "From ingest to the scheduler: a session has an end that may need a job."),
    Queue.JOB: (
        JobDue,
        "From the scheduler and query to the dispatcher: post the transcript. Retries are redeliveries.",
    ),
    Queue.POLL: (
        JobDue,
        "From the dispatcher and the scheduler to the dispatcher: poll. Later polls are redeliveries.",
    ),
    Queue.BACKFILL: (
        JobDue,
        "From the scheduler to the dispatcher: the calls and polls of a backfill's jobs.",
    ),
}
_DESCRIPTION = (
    "Each subject is a JetStream work queue, and ends in a hash of the session's id. A message only names work,"
    " so it may be lost, repeated or delayed."
)


def document(prefix: str) -> dict[str, Any]:
    broker = NatsBroker(specification_url="nats://nats:4222")
    for queue, (model, description) in _QUEUES.items():
        broker.publisher(f"{prefix}.{queue}.*", schema=model, title=queue, description=description)
    specification = AsyncAPI(broker, title="Runscore", version=__version__, description=_DESCRIPTION)
    described: dict[str, Any] = specification.to_specification().to_jsonable()
    return described
