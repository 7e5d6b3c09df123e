"""Takes one lane's messages from one queue, no more than are asked for.

FastStream's own subscribers prefetch past their workers, and wait for a batch to fill.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable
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
    """A job's message. If its acknowledgement is lost, the message comes again."""

    due: JobDue
    message: Msg

    async def acknowledge(self) -> None:
        with suppress(*BROKER_ERRORS):
            await self.message.ack()

    async def redeliver_in(self, seconds: float) -> None:
        with suppress(*BROKER_ERRORS):
            await self.message.nak(delay=max(seconds, 0.01))


Fetch = Callable[[int], Awaitable[list[Delivery]]]


async def fetch_deliveries(
    client: Client, subscription: JetStreamContext.PullSubscription, most: int
) -> list[Delivery]:
    """Returns the waiting messages, or else the next to come; none after a few seconds, or while NATS is away."""
    messages, deliveries = [], []
    try:
        if not client.is_connected:
            raise nats.errors.ConnectionReconnectingError
        messages = await subscription.fetch(most, timeout=_FETCH_SECS)
    except TimeoutError:
        pass
    except BROKER_ERRORS:
        # NATS is away, or the consumer is gone until the scheduler makes it again.
        await asyncio.sleep(_PAUSE_WHILE_AWAY_SECS)
    for message in messages:
        try:
            deliveries.append(Delivery(JobDue.model_validate_json(message.data), message))
        except ValidationError:
            log.warning("dropped a message that names no job")
            with suppress(*BROKER_ERRORS):
                await message.term()
    return deliveries
