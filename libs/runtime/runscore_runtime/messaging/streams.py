"""The subjects with their publishers, streams and consumers, and making the server have them."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from enum import Enum, auto
from itertools import product
from typing import Any

from faststream.nats import NatsRouter
from faststream.nats.publisher.usecase import LogicPublisher
from nats.js import JetStreamContext, api
from nats.js.errors import APIError, NotFoundError

from runscore_contracts.limits import MIB
from runscore_contracts.messages import JOB_QUEUES, JobDue, Lane, Queue, SessionEnded

SCHEDULERS = "schedulers"
"""The consumer of ends, and the group that shares its messages."""

# A call may outlast this: the redelivery then meets the job's lease and waits for it.
_ACK_WAIT_SECS = 30
# After a crash the server may keep messages that were acknowledged.
_MAX_AGE_SECS = 24 * 3600
_MAX_BYTES_REQUIRED = 10113
_MOST_BYTES = 64 * MIB

_MESSAGES = {
    Queue.ENDED: (SessionEnded, "From ingest to a scheduler: look at a session that has ended."),
    Queue.JOB: (JobDue, "From a scheduler or the query service to a dispatcher: post the transcript."),
    Queue.POLL: (JobDue, "From a dispatcher or a scheduler to a dispatcher: poll a deferred job."),
    Queue.BACKFILL: (JobDue, "To a dispatcher: the calls and polls of backfills and recoveries."),
}


class ConsumerState(Enum):
    NEW = auto()
    IDLE = auto()
    """A dispatcher is asking for messages, and there is none to give it."""
    BUSY = auto()
    """Messages are waiting, or no dispatcher has room for one."""


def _consumer_config(name: str, subject: str, **options: Any) -> api.ConsumerConfig:
    acknowledged = api.ConsumerConfig(ack_policy=api.AckPolicy.EXPLICIT, ack_wait=_ACK_WAIT_SECS)
    return acknowledged.evolve(name=name, durable_name=name, filter_subject=subject, **options)


class Streams:
    """A subject is `<prefix>.<queue>.<owner>.<hash of a session's id>`."""

    def __init__(self, prefix: str, replicas: int) -> None:
        self.prefix = prefix
        self._replicas = replicas

    def stream_name(self, queue: Queue) -> str:
        return f"{self.prefix}_{queue}"

    def pattern(self, queue: Queue, owner: str = "*") -> str:
        return f"{self.prefix}.{queue}.{owner}.*"

    def subject(self, message: SessionEnded | JobDue) -> str:
        """Returns the subject of the message's session. The id is hashed, as it may hold dots, spaces and wildcards."""
        owner = self.consumer_name(message.lane) if isinstance(message, JobDue) else message.org_id
        token = hashlib.blake2b(message.session_id.encode(), digest_size=8).hexdigest()
        return f"{self.prefix}.{message.queue}.{owner}.{token}"

    @staticmethod
    def consumer_name(lane: Lane) -> str:
        return f"{lane.org_id}-{lane.evaluator}"

    def add_publishers(self, router: NatsRouter) -> dict[Queue, LogicPublisher]:
        """No publisher names its stream, so none waits for JetStream's acknowledgement."""
        return {
            queue: router.publisher(self.pattern(queue), schema=kind, title=f"send_{queue}", description=text)
            for queue, (kind, text) in _MESSAGES.items()
        }

    def scheduler_consumer_config(self) -> api.ConsumerConfig:
        """Ends are pushed, because the scheduler is quick and a message that comes twice costs it nothing."""
        pushing = {"deliver_subject": f"{self.prefix}.{SCHEDULERS}", "deliver_group": SCHEDULERS}
        return _consumer_config(SCHEDULERS, self.pattern(Queue.ENDED), max_ack_pending=1000, **pushing)

    def _lane_consumer_config(self, lane: Lane, queue: Queue) -> api.ConsumerConfig:
        # A delayed nak counts as unacknowledged, so any limit would stop delivery once enough jobs wait.
        name = self.consumer_name(lane)
        return _consumer_config(name, self.pattern(queue, name), max_ack_pending=-1, max_deliver=-1)

    async def declare(
        self, jetstream: JetStreamContext, lanes: Sequence[Lane], *, update: bool
    ) -> dict[tuple[Lane, Queue], ConsumerState]:
        """Makes the missing streams and consumers. With `update`, those that exist get the current settings too."""
        await self._declare_consumer(jetstream, Queue.ENDED, self.scheduler_consumer_config(), update)
        states = {}
        for lane, queue in product(lanes, JOB_QUEUES):
            config = self._lane_consumer_config(lane, queue)
            states[lane, queue] = await self._declare_consumer(jetstream, queue, config, update)
        return states

    async def delete_lane(self, jetstream: JetStreamContext, lane: Lane) -> None:
        name = self.consumer_name(lane)
        for queue in JOB_QUEUES:
            with suppress(NotFoundError):
                await jetstream.purge_stream(self.stream_name(queue), subject=self.pattern(queue, name))
                await jetstream.delete_consumer(self.stream_name(queue), name)

    async def _declare_consumer(
        self, jetstream: JetStreamContext, queue: Queue, config: api.ConsumerConfig, update: bool
    ) -> ConsumerState:
        assert config.name
        try:
            found = await jetstream.consumer_info(self.stream_name(queue), config.name)
        except NotFoundError:
            found = None
        if found is None or update:
            await self._declare_stream(jetstream, queue, update)
            await jetstream.add_consumer(self.stream_name(queue), config)
        if found is None:
            return ConsumerState.NEW
        return ConsumerState.IDLE if found.num_waiting and not found.num_pending else ConsumerState.BUSY

    async def _declare_stream(self, jetstream: JetStreamContext, queue: Queue, update: bool) -> None:
        wanted = api.StreamConfig(
            name=self.stream_name(queue),
            subjects=[self.pattern(queue)],
            retention=api.RetentionPolicy.WORK_QUEUE,
            max_age=_MAX_AGE_SECS,
            num_replicas=self._replicas,
        )
        try:
            found = (await jetstream.stream_info(self.stream_name(queue))).config
        except NotFoundError:
            found = None
        if found and found.subjects == wanted.subjects:
            if update:
                await jetstream.update_stream(wanted.evolve(max_bytes=found.max_bytes))
            return
        if found:
            # No message is the only record of its work, so a stream of another shape is simply made anew.
            with suppress(NotFoundError):
                await jetstream.delete_stream(self.stream_name(queue))
        try:
            await jetstream.add_stream(wanted)
        except APIError as error:
            if error.err_code != _MAX_BYTES_REQUIRED:
                raise
            # A size is given only where the account requires one, because the server reserves that space.
            await jetstream.add_stream(wanted.evolve(max_bytes=await self._fair_stream_bytes(jetstream)))

    async def _fair_stream_bytes(self, jetstream: JetStreamContext) -> int:
        """The streams together take at most half of what the account may store."""
        account = await jetstream.account_info()
        tier = (account.tiers or {}).get(f"R{self._replicas}")
        limits = tier.limits if tier else account.limits
        share = limits.max_storage // (2 * len(Queue) * self._replicas)
        return min(size for size in (_MOST_BYTES, share, limits.storage_max_stream_bytes) if size > 0)
