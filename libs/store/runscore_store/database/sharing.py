"""Shares a pool's connections between organisations, so that the heavy work of one leaves some for the others."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager


class ConnectionShares:
    """An organisation may take one more while it holds fewer than twice as many as are left: 14 of 20, then 4."""

    def __init__(self, connections: int, patience_secs: float) -> None:
        self._connections = connections
        self._patience_secs = patience_secs
        self._held = Counter[int | None]()
        self._freed = asyncio.Event()

    @asynccontextmanager
    async def reserve_for(self, org_id: int | None) -> AsyncIterator[None]:
        async with asyncio.timeout(self._patience_secs):
            while self._held[org_id] >= 2 * (self._connections - self._held.total()):
                await self._freed.wait()
        self._held[org_id] += 1
        try:
            yield
        finally:
            self._held[org_id] -= 1
            self._freed.set()
            self._freed.clear()
