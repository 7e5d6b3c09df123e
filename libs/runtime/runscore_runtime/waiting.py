"""Waits for loops that run until they are cancelled.

nats-py, and `asyncio.wait_for` on Python 3.11, can swallow a cancellation that meets a reply. A loop that
waits here stops all the same.
"""

import asyncio
from contextlib import suppress


async def pause(seconds: float) -> None:
    task = asyncio.current_task()
    if task and task.cancelling():
        raise asyncio.CancelledError
    await asyncio.sleep(seconds)


async def until_set(*events: asyncio.Event, at_most_secs: float) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(at_most_secs):
            for event in events:
                await event.wait()


async def until_cancelled() -> None:
    await pause(0)
    await asyncio.Event().wait()
