"""Bounds the memory that the requests in progress hold between them."""

from typing import ClassVar, Self

from runscore_contracts.limits import MIB
from runscore_domain.errors import UnavailableError

_SMALL_BYTES = 4 * MIB
_KEPT_FOR_SMALL_BYTES = 32 * MIB
_TINY_BYTES = MIB // 4
_KEPT_FOR_TINY_BYTES = 16 * MIB


class MemoryShare:
    """Holds a request's part of the process's memory budget until the end of a `with` block.

    Large requests share room for two of the largest. Smaller ones have more room, so that they can go on.
    """

    _held_by_all: ClassVar[int] = 0

    def __init__(self, largest_request: int) -> None:
        self._room = 2 * max(largest_request, _SMALL_BYTES)
        self.size = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        MemoryShare._held_by_all -= self.size

    def reserve_bytes(self, size: int) -> None:
        """Grows the share to `size`. No request counts for more than all the room, so each can run when alone."""
        size = max(min(size, self._room), self.size)
        others = MemoryShare._held_by_all - self.size
        # A large request may crowd into the small ones' room, or steady small ones would keep it out for ever.
        room = self._room + (_KEPT_FOR_SMALL_BYTES if size <= _SMALL_BYTES else _KEPT_FOR_SMALL_BYTES // 2)
        room += _KEPT_FOR_TINY_BYTES if size <= _TINY_BYTES else 0
        if size > self.size and others + size > room:
            raise UnavailableError("too many large requests are in progress; send this one again")
        MemoryShare._held_by_all, self.size = others + size, size
