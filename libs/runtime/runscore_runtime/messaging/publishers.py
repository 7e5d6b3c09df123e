"""The FastStream publishers through which every service sends its messages."""

from faststream.nats import NatsRouter
from faststream.nats.publisher.usecase import LogicPublisher

from runscore_contracts.messages import JobDue, Queue, SessionEnded
from runscore_runtime.messaging.streams import Streams

_MESSAGES = {
    Queue.ENDED: (SessionEnded, "From ingest to a scheduler: look at a session that has ended."),
    Queue.JOB: (JobDue, "From a scheduler or the query service to a dispatcher: post the transcript."),
    Queue.POLL: (JobDue, "From a dispatcher or a scheduler to a dispatcher: poll a deferred job."),
    Queue.BACKFILL: (JobDue, "To a dispatcher: the calls and polls of backfills and recoveries."),
}


def add_publishers(router: NatsRouter, streams: Streams) -> dict[Queue, LogicPublisher]:
    """No publisher names its stream, so none waits for JetStream's acknowledgement."""
    return {
        queue: router.publisher(
            streams.pattern(queue), schema=schema, title=f"send_{queue}", description=text
        )
        for queue, (schema, text) in _MESSAGES.items()
    }
