"""Work in batches: whatever is waiting, at once, and without one bad item costing the others."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, TypeVar

from runscore_domain.errors import UnavailableError

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

_SEVERAL = 4


class Batcher(Generic[Item, Outcome]):
    """Runs one batch at a time. What is submitted meanwhile makes the next, so a lone item waits for nothing.

    After a batch of several, which shows that more are coming, the next may be given `fill_secs` to grow.
    """

    def __init__(
        self, work: Callable[[list[Item]], Awaitable[Sequence[Outcome]]], most: int, fill_secs: float = 0
    ) -> None:
        self._fill_secs = fill_secs
        self._work = work
        self._most = most
        self._waiting: list[tuple[Item, asyncio.Future[Outcome]]] = []
        self._running: asyncio.Task[None] | None = None

    async def submit(self, item: Item) -> Outcome:
        """Returns the item's outcome once its batch has run, or raises whatever the batch raised."""
        outcome: asyncio.Future[Outcome] = asyncio.get_running_loop().create_future()
        self._waiting.append((item, outcome))
        if self._running is None or self._running.done():
            self._running = asyncio.create_task(self._run())
        return await outcome

    async def close(self) -> None:
        if self._running:
            self._running.cancel()
            await asyncio.wait([self._running])

    async def _run(self) -> None:
        while self._waiting:
            batch, self._waiting = self._waiting[: self._most], self._waiting[self._most :]
            try:
                outcomes = await self._work([item for item, _ in batch])
            except Exception as error:
                for _, future in batch:
                    if not future.cancelled():
                        future.set_exception(error)
            else:
                for (_, future), outcome in zip(batch, outcomes, strict=True):
                    if not future.cancelled():
                        future.set_result(outcome)
            if self._fill_secs and len(batch) >= _SEVERAL and len(self._waiting) < self._most:
                await asyncio.sleep(self._fill_secs)


async def together_or_singly(
    items: list[Item], work: Callable[[list[Item]], Awaitable[None]]
) -> list[tuple[Item, Exception]]:
    """Returns the items that fail even alone, each with its error. An outage is no item's fault, and is raised."""
    try:
        await work(items)
    except UnavailableError:
        raise
    except Exception as error:
        if len(items) == 1:
            return [(items[0], error)]
        return [failed for item in items for failed in await together_or_singly([item], work)]
    return []
