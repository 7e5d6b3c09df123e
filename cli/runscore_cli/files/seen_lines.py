"""Counts the lines of a file that have been stored, in 8 bytes each, so that a large file takes little memory."""

import hashlib
from collections import defaultdict

_BUCKET_BYTES = 2


def line_digest(line: bytes) -> bytes:
    return hashlib.sha256(line).digest()[: _BUCKET_BYTES + 8]


class SeenLines:
    def __init__(self) -> None:
        self._buckets = defaultdict[bytes, bytearray](bytearray)

    def add(self, digest: bytes) -> None:
        self._buckets[digest[:_BUCKET_BYTES]] += digest[_BUCKET_BYTES:]

    def count(self, digest: bytes) -> int:
        return self._buckets[digest[:_BUCKET_BYTES]].count(digest[_BUCKET_BYTES:])
