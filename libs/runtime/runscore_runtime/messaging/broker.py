"""The connection to NATS JetStream. Nothing here is ever the only record of work."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Self

import nats.errors
from faststream import AckPolicy
from faststream.nats import JStream, NatsBroker, PullSub
from faststream.nats.subscriber.usecases import LogicSubscriber
from nats.aio.client import Client
from nats.js import api
from nats.js.errors import NotFoundError

from runscore_contracts.messages import Message, Queue
from runscore_runtime.messaging.access import broker_access
from runscore_runtime.settings import Settings
from runscore_runtime.waiting import pause

log = logging.getLogger(__name__)

BROKER_ERRORS = (nats.errors.Error, TimeoutError, OSError)

_PUBLISH_TIMEOUT_SECS = 2
# A call may outlast this: the redelivery then meets the job's lease and waits for it.
_ACK_WAIT_SECS = 30
# After a crash the server may keep messages that were acknowledged.
_MAX_AGE_SECS = 24 * 3600


class BrokerUnavailableError(Exception):
    """NATS cannot be used just now. The message is safe to log and to show."""


class Broker:
    """Connects in the background and for ever, so a service starts, and goes on, while NATS is away."""

    def __init__(self, settings: Settings) -> None:
        self._prefix = settings.nats_prefix
        self._client: Client | None = None
        self._last_error = "not connected yet"
        self._publishing: set[asyncio.Task[None]] = set()
        self._replicas = settings.nats_replicas
        servers, security = broker_access(settings)
        self._faststream = NatsBroker(
            servers,
            security=security,
            max_reconnect_attempts=-1,
            reconnect_time_wait=1,
            ping_interval=5,
            drain_timeout=2,
            error_cb=self._note_error,
            reconnected_cb=self._note_reconnect,
            logger=None,
        )

    async def __aenter__(self) -> Self:
        self._connecting = asyncio.create_task(self._connect())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._connecting.cancel()
        await asyncio.gather(self._connecting, *self._publishing, return_exceptions=True)
        if self._client:
            with suppress(*BROKER_ERRORS):
                await self._client.close()

    async def _connect(self) -> None:
        while self._client is None:
            try:
                self._client = await self._faststream.connect()
            except BROKER_ERRORS as error:
                await self._note_error(error)
                await pause(1)

    async def _note_error(self, error: Exception) -> None:
        # The text of a socket error is left out: it may hold the URL, and so a password.
        cause = str(error) if isinstance(error, nats.errors.Error) else type(error).__name__
        if cause != self._last_error:
            log.warning("NATS: %s", cause)
        self._last_error = cause

    async def _note_reconnect(self) -> None:
        log.info("NATS is back")
        self._last_error = "disconnected"

    @property
    def connected(self) -> bool:
        return self._client is not None and self._client.is_connected

    async def check(self, wait_secs: float = 0) -> None:
        if not self.connected and wait_secs:
            await asyncio.wait([self._connecting], timeout=wait_secs)
        if not self.connected:
            raise BrokerUnavailableError(f"NATS cannot be reached ({self._last_error})")

    def _stream(self, queue: Queue) -> str:
        return f"{self._prefix}_{queue}"

    def _subject(self, queue: Queue, token: str = "*") -> str:
        return f"{self._prefix}.{queue}.{token}"

    def _consumer(self, queue: Queue) -> api.ConsumerConfig:
        # A delayed nak counts as unacknowledged, so any limit would stop delivery once enough jobs wait.
        return api.ConsumerConfig(
            name=queue,
            durable_name=queue,
            filter_subject=self._subject(queue),
            ack_policy=api.AckPolicy.EXPLICIT,
            ack_wait=_ACK_WAIT_SECS,
            max_ack_pending=-1,
            max_deliver=-1,
        )

    async def declare(self, *, update: bool = False) -> bool:
        """Make the streams and consumers that are missing, and say whether any was."""
        await self.check()
        assert self._client
        jetstream = self._client.jetstream()
        made = False
        try:
            for queue in Queue:
                stream = api.StreamConfig(
                    name=self._stream(queue),
                    subjects=[self._subject(queue)],
                    retention=api.RetentionPolicy.WORK_QUEUE,
                    max_age=_MAX_AGE_SECS,
                    num_replicas=self._replicas,
                )
                try:
                    await jetstream.consumer_info(self._stream(queue), queue)
                except NotFoundError:
                    made = True
                    await jetstream.add_stream(stream)
                else:
                    if not update:
                        continue
                    await jetstream.update_stream(stream)
                await jetstream.add_consumer(self._stream(queue), self._consumer(queue))
        except BROKER_ERRORS as error:
            raise BrokerUnavailableError(
                f"the streams cannot be made; is JetStream on, with NATS_REPLICAS servers? {error}"
            ) from error
        return made

    async def subscriber(self, queue: Queue) -> LogicSubscriber[Any]:
        await asyncio.shield(self._connecting)
        subscriber = self._faststream.subscriber(
            self._subject(queue),
            stream=JStream(self._stream(queue), declare=False),
            durable=queue,
            config=self._consumer(queue),
            pull_sub=PullSub(1),
            ack_policy=AckPolicy.MANUAL,
        )
        await subscriber.start()
        return subscriber

    async def publish(self, messages: Sequence[Message]) -> None:
        """A failure is only logged: the scheduler's sweep finds the work in Postgres."""
        if not self.connected:
            return
        results = await asyncio.gather(*map(self._publish_one, messages), return_exceptions=True)
        if failures := [result for result in results if result is not None]:
            log.warning(
                "%d messages were not published and are left to the sweep: %r", len(failures), failures[0]
            )

    def publish_soon(self, messages: Sequence[Message]) -> None:
        """For a request, whose answer must not wait for the broker."""
        if messages:
            task = asyncio.create_task(self.publish(messages))
            self._publishing.add(task)
            task.add_done_callback(self._publishing.discard)

    async def _publish_one(self, message: Message) -> None:
        queue = message.queue
        await self._faststream.publish(
            message.model_dump_json().encode(),
            self._subject(queue, message.subject_token),
            stream=self._stream(queue),
            timeout=_PUBLISH_TIMEOUT_SECS,
        )
