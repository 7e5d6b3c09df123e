"""The connection to NATS."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Coroutine, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Self

import nats.errors
from faststream.nats import NatsBroker, NatsRouter
from nats.aio.client import Client

from runscore_contracts.messages import JobDue, Lane, Queue, SessionEnded
from runscore_contracts.status import BROKER_FIX
from runscore_domain.errors import BrokerUnavailableError
from runscore_runtime.messaging.access import broker_access
from runscore_runtime.messaging.pulling import BROKER_ERRORS, Fetch, fetch_deliveries
from runscore_runtime.messaging.streams import ConsumerState, Streams
from runscore_runtime.settings import Settings
from runscore_runtime.waiting import pause, until_cancelled

log = logging.getLogger(__name__)

_PUBLISH_TIMEOUT_SECS = 2
_REMEMBER_REFUSAL_SECS = 120


class Broker:
    """Connects in the background and for ever, so a service starts, and goes on, while NATS is away."""

    def __init__(self, settings: Settings) -> None:
        self.streams = Streams(settings.nats_prefix, settings.nats_replicas)
        self._client: Client | None = None
        self._reconnect_secs = settings.scaled(1)
        self._last_error = "not connected yet"
        self._refusal: tuple[float, str] | None = None
        self._publishing: set[asyncio.Task[None]] = set()
        router = NatsRouter()
        self._publishers = self.streams.add_publishers(router)
        servers, security = broker_access(settings)
        self._faststream = NatsBroker(
            servers,
            security=security,
            max_reconnect_attempts=-1,
            reconnect_time_wait=self._reconnect_secs,  # type: ignore[arg-type]
            ping_interval=5,
            drain_timeout=2,
            graceful_timeout=2,
            error_cb=self._note_error,
            reconnected_cb=self._note_reconnect,
            logger=None,
            routers=[router],
        )

    async def __aenter__(self) -> Self:
        self._connecting = asyncio.create_task(self._connect())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._connecting.cancel()
        await asyncio.gather(self._connecting, *self._publishing, return_exceptions=True)
        if self._client:
            # While NATS is away, the client writes what is pending to its closed socket, which uvloop refuses.
            with suppress(*BROKER_ERRORS, RuntimeError):
                await self._client.close()

    async def _connect(self) -> None:
        while self._client is None:
            try:
                self._client = await self._faststream.connect()
            except BROKER_ERRORS as error:
                await self._note_error(error)
                await pause(self._reconnect_secs)

    async def _note_error(self, error: Exception) -> None:
        # The text of a socket error is left out: it may hold the URL, and so a password.
        cause = str(error) if isinstance(error, nats.errors.Error) else type(error).__name__
        if "permissions violation" in cause:
            # Every refused subject is different, so only the first refusal is logged.
            if standing := self.refusal:
                cause = str(standing)
            else:
                log.warning("NATS: %s", cause)
            self._refusal = time.monotonic(), cause
            return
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
            raise BrokerUnavailableError(f"NATS cannot be reached ({self._last_error})", BROKER_FIX)

    async def check_jetstream(self) -> None:
        try:
            await (await self._connected_client()).jetstream().account_info()
        except BROKER_ERRORS as error:
            cause = f"JetStream does not answer; is it on, and may this user reach `$JS.>` and `_INBOX.>`? {error}"
            raise BrokerUnavailableError(cause, BROKER_FIX) from error

    @property
    def refusal(self) -> BrokerUnavailableError | None:
        """NATS says that a subject is forbidden some time after the publish, and stays connected."""
        if self._refusal and time.monotonic() - self._refusal[0] < _REMEMBER_REFUSAL_SECS:
            fix = f"Let the user in NATS_URL publish and subscribe to {self.streams.prefix}.>, $JS.> and _INBOX.>."
            return BrokerUnavailableError(self._refusal[1], fix)
        return None

    async def _connected_client(self) -> Client:
        await asyncio.shield(self._connecting)
        assert self._client
        return self._client

    async def declare(
        self, lanes: Sequence[Lane], *, update: bool = False
    ) -> dict[tuple[Lane, Queue], ConsumerState]:
        await self.check()
        jetstream = (await self._connected_client()).jetstream()
        try:
            return await self.streams.declare(jetstream, lanes, update=update)
        except BROKER_ERRORS as error:
            cause = f"the streams cannot be made; is JetStream on, with NATS_REPLICAS servers? {error}"
            raise BrokerUnavailableError(cause, BROKER_FIX) from error

    async def delete_lane(self, lane: Lane) -> None:
        """Deletes a deleted evaluator's consumers and messages. What stays behind while NATS is away does no harm."""
        if self._client and self.connected:
            with suppress(*BROKER_ERRORS):
                await self.streams.delete_lane(self._client.jetstream(), lane)

    async def serve(self, router: NatsRouter) -> None:
        """Runs the router's subscribers until cancelled. They carry on by themselves after a reconnect."""
        await self._connected_client()
        self._faststream.include_router(router)
        try:
            for subscriber in router.subscribers:
                while True:
                    with suppress(*BROKER_ERRORS):
                        await subscriber.start()
                        break
                    # The subscriber's stream has yet to be made. The loop that makes streams reports its own failure.
                    await pause(0.2)
            await until_cancelled()
        finally:
            for subscriber in router.subscribers:
                with suppress(*BROKER_ERRORS):
                    await subscriber.stop()

    @asynccontextmanager
    async def pulling(self, lane: Lane, queue: Queue) -> AsyncIterator[Fetch]:
        """Gives the function that fetches up to so many of the lane's messages from the queue."""
        client = await self._connected_client()
        consumer, stream = self.streams.consumer_name(lane), self.streams.stream_name(queue)
        subscription = await client.jetstream().pull_subscribe_bind(consumer, stream)
        try:
            yield partial(fetch_deliveries, client, subscription)
        finally:
            with suppress(*BROKER_ERRORS):
                await subscription.unsubscribe()

    async def publish(self, messages: Sequence[SessionEnded | JobDue]) -> None:
        """Sends each message on its session's subject. A failure is only logged: the sweep finds the work."""
        if not (messages and self.connected):
            return
        try:
            async with asyncio.timeout(_PUBLISH_TIMEOUT_SECS):
                for message in messages:
                    await self._publishers[message.queue].publish(message, self.streams.subject(message))
        except BROKER_ERRORS as error:
            log.warning("messages were not published, and are left to the sweep: %r", error)

    def soon(self, publishing: Coroutine[None, None, None]) -> None:
        """Publishes in the background, so that a request's answer does not wait for the broker."""
        task = asyncio.create_task(publishing)
        self._publishing.add(task)
        task.add_done_callback(self._publishing.discard)
