"""Bounds the memory that the requests in progress hold between them."""

from collections.abc import Iterator
from contextlib import contextmanager

from runscore_contracts.limits import MIB
from runscore_domain.errors import (
    UnavailableError,
)

_SMALL_BYTES = 4 * MIB
_KEPT_FOR_SMALL_BYTES = 32 * MIB
_TINY_BYTES = MIB // 4
_KEPT_FOR_TINY_BYTES = 16 * MIB


class Budget:
    """Large requests share room for two of the largest. Smaller ones have more, so that they go on."""

    def __init__(self) -> None:
        self.held = 0

    @contextmanager
    def share(self, largest: int) -> Iterator["Share"]:
        share = Share(self, 2 * max(largest, _SMALL_BYTES))
        try:
            yield share
        finally:
            self.held -= share.size


class Share:
    def __init__(self, budget: Budget, room: int) -> None:
        self._budget = budget
        self._room = room
        self.size = 0

    def grow_to(self, size: int) -> None:
        """No request counts for more than all the room, so each one can run when it is alone."""
        size = max(min(size, self._room), self.size)
        others = self._budget.held - self.size
        # A large request may crowd into the small ones' room, or steady small ones would keep it out for ever.
        room = self._room + (_KEPT_FOR_SMALL_BYTES if size <= _SMALL_BYTES else _KEPT_FOR_SMALL_BYTES // 2)
        room += _KEPT_FOR_TINY_BYTES if size <= _TINY_BYTES else 0
        if size > self.size and others + size > room:
            raise UnavailableError("too many large requests are in progress; send this one again")
        self._budget.held, self.size = others + size, size


budget = Budget()
"""One for the process, as its memory is."""
