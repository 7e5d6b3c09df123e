"""The ends that wait to be published or planned, in a line for each organisation."""

import asyncio
from collections import deque

_LONGEST_LINE = 10_000


class WaitingEnds:
    """Adding never waits, because the ends of every organisation would wait behind it in the stream."""

    def __init__(self) -> None:
        self._lines: dict[int, deque[str]] = {}
        self._has_any = asyncio.Event()

    def add(self, org_id: int, session_id: str) -> None:
        """A full line loses its oldest end, which the sweep then finds."""
        self._lines.setdefault(org_id, deque(maxlen=_LONGEST_LINE)).append(session_id)
        self._has_any.set()

    async def take_next_batch(self, most: int) -> tuple[int, set[str]]:
        """Returns the id of the organisation whose turn it is, and the ids of up to `most` of its sessions."""
        await self._has_any.wait()
        org_id = next(iter(self._lines))
        line = self._lines.pop(org_id)
        session_ids = {line.popleft() for _ in range(min(most, len(line)))}
        if line:
            self._lines[org_id] = line
        if not self._lines:
            self._has_any.clear()
        return org_id, session_ids
