"""Takes messages from JetStream, no more than can start at once."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Generic, TypeVar, cast

from faststream.nats.message import NatsMessage
from pydantic import ValidationError

from runscore_contracts.messages import Message, Queue
from runscore_runtime.messaging.broker import BROKER_ERRORS, Broker
from runscore_runtime.waiting import pause
from runscore_store.database import StoreUnavailableError

log = logging.getLogger(__name__)

M = TypeVar("M", bound=Message)

_FETCH_SECS = 5
_HAND_BACK_AFTER_SECS = 0.25
_PAUSE_AFTER_FAULT_SECS = 1
_FINISH_WITHIN_SECS = 5


class Consumer(Generic[M]):
    """Runs `handle` on each message. It returns None when the work is done, or the seconds until it is due.

    FastStream's own pull loop prefetches past `max_workers`, and cannot share one limit between queues.
    """

    def __init__(
        self, broker: Broker, model: type[M], handle: Callable[[M], Awaitable[float | None]], slots: int
    ) -> None:
        self._broker = broker
        self._model = model
        self._handle = handle
        self._slots = asyncio.Semaphore(slots)
        # A backfill is never in a hurry, so it leaves half of the slots to live sessions.
        self._shares = {
            queue: asyncio.Semaphore(max(slots // 2, 1) if queue is Queue.BACKFILL else slots)
            for queue in Queue
        }
        self._running: set[asyncio.Task[None]] = set()

    async def run(self, *queues: Queue) -> None:
        """Runs until cancelled, and then gives the work in hand a little time to finish."""
        try:
            async with asyncio.TaskGroup() as group:
                for queue in queues:
                    group.create_task(self._pull(queue))
        finally:
            if self._running:
                _, unfinished = await asyncio.wait(self._running, timeout=_FINISH_WITHIN_SECS)
                for task in unfinished:
                    task.cancel()
                await asyncio.gather(*unfinished, return_exceptions=True)

    async def _pull(self, queue: Queue) -> None:
        subscriber = await self._broker.subscriber(queue)
        try:
            while True:
                await pause(0)
                async with self._shares[queue], self._slots:
                    pass
                try:
                    if not self._broker.connected:
                        await asyncio.sleep(0.1)
                    elif message := await subscriber.get_one(timeout=_FETCH_SECS):
                        await self._start(cast(NatsMessage, message), self._shares[queue])
                except BROKER_ERRORS:
                    # The stream is gone, until the scheduler makes it again.
                    await asyncio.sleep(0.2)
        finally:
            with suppress(*BROKER_ERRORS):
                await subscriber.stop()

    async def _start(self, message: NatsMessage, share: asyncio.Semaphore) -> None:
        try:
            async with asyncio.timeout(_HAND_BACK_AFTER_SECS):
                await self._slots.acquire()
        except TimeoutError:
            # Another queue took the last slot; another replica may have one.
            await message.nack()
            return
        await share.acquire()
        task = asyncio.create_task(self._process(message))
        task.add_done_callback(lambda _: share.release())
        self._running.add(task)
        task.add_done_callback(self._running.discard)

    async def _process(self, message: NatsMessage) -> None:
        wait_secs: float | None = 0
        try:
            wait_secs = await self._outcome(message.body)
        finally:
            self._slots.release()
            with suppress(*BROKER_ERRORS):
                await (message.ack() if wait_secs is None else message.nack(delay=max(wait_secs, 0.01)))

    async def _outcome(self, body: bytes) -> float | None:
        try:
            work = self._model.model_validate_json(body)
        except ValidationError:
            log.warning("dropped a message that is not a %s", self._model.__name__)
            return None
        try:
            return await self._handle(work)
        except StoreUnavailableError:
            # Keeping the slot stops a backlog from spinning through the broker during an outage.
            await asyncio.sleep(_PAUSE_AFTER_FAULT_SECS)
        except Exception:
            log.exception("a %s could not be handled and will come again", self._model.__name__)
        return _PAUSE_AFTER_FAULT_SECS
