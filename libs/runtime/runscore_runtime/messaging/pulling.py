"""Takes one lane's messages from one queue, no more than are asked for.

FastStream's own subscribers prefetch past their workers, and wait for a batch to fill.
"""

import asyncio
import logging
from contextlib import suppress
from typing import NamedTuple

import nats.errors
from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.js import JetStreamContext
from pydantic import ValidationError

from runscore_contracts.messages import JobDue

log = logging.getLogger(__name__)

BROKER_ERRORS = (nats.errors.Error, TimeoutError, OSError)

_FETCH_SECS = 5
_PAUSE_WHILE_AWAY_SECS = 0.2


class Delivery(NamedTuple):
    """If an answer is lost, the message comes again."""

    due: JobDue
    message: Msg

    async def done(self) -> None:
        with suppress(*BROKER_ERRORS):
            await self.message.ack()

    async def again_in(self, seconds: float) -> None:
        with suppress(*BROKER_ERRORS):
            await self.message.nak(delay=max(seconds, 0.01))


class Source:
    def __init__(self, client: Client, subscription: JetStreamContext.PullSubscription) -> None:
        self._client = client
        self._subscription = subscription

    async def fetch(self, most: int) -> list[Delivery]:
        """Whatever is waiting, or else the next to come. Gives none after a few seconds, or while NATS is away."""
        deliveries = []
        for message in await self._messages(most):
            try:
                deliveries.append(Delivery(JobDue.model_validate_json(message.data), message))
            except ValidationError:
                log.warning("dropped a message that names no job")
                with suppress(*BROKER_ERRORS):
                    await message.term()
        return deliveries

    async def _messages(self, most: int) -> list[Msg]:
        if self._client.is_connected:
            try:
                return await self._subscription.fetch(most, timeout=_FETCH_SECS)
            except TimeoutError:
                return []
            except BROKER_ERRORS:
                # The consumer is gone, until the scheduler makes it again.
                pass
        await asyncio.sleep(_PAUSE_WHILE_AWAY_SECS)
        return []
