"""Reads OTLP's two small replies. A protobuf library would tie the user's own to one range of versions."""

from contextlib import suppress
from typing import NamedTuple

import httpx

from runscore_contracts.events import SKIPPED_SESSIONS_FIELD_NUMBER

PROTOBUF = "application/x-protobuf"

_LENGTH_DELIMITED = 2


class ExportReceipt(NamedTuple):
    rejected: int
    """How many spans or log records were not stored."""
    message: str
    skipped_sessions: list[str]
    """An import stored nothing in these sessions, because they came another way."""


def read_export_receipt(response: httpx.Response) -> ExportReceipt:
    if response.headers.get("content-type") == PROTOBUF:
        _, outer = _read_fields(response.content)
        numbers, texts = _read_fields(b"".join(outer.get(1, [])))
        skipped = [name.decode() for name in outer.get(SKIPPED_SESSIONS_FIELD_NUMBER, [])]
        return ExportReceipt(numbers.get(1, 0), b"".join(texts.get(2, [])).decode(), skipped)
    reply = response.json()
    partial = reply.get("partialSuccess", {})
    rejected = partial.get("rejectedSpans", partial.get("rejectedLogRecords", 0))
    return ExportReceipt(int(rejected), partial.get("errorMessage", ""), reply.get("skipped_sessions", []))


def read_status_message(body: bytes) -> str | None:
    """Returns the message of a `google.rpc.Status`, which is how a request in protobuf is refused."""
    with suppress(LookupError, ValueError):
        return _read_fields(body)[1][2][-1].decode()
    return None


def _read_fields(body: bytes) -> tuple[dict[int, int], dict[int, list[bytes]]]:
    """Returns a message's integer fields and its length-delimited ones, each by number. These replies have no other."""
    numbers, strings, at = {}, dict[int, list[bytes]](), 0
    while at < len(body):
        tag, at = _read_varint(body, at)
        value, at = _read_varint(body, at)
        if tag & 7 == _LENGTH_DELIMITED:
            strings.setdefault(tag >> 3, []).append(body[at : at + value])
            at += value
        else:
            numbers[tag >> 3] = value
    return numbers, strings


def _read_varint(body: bytes, at: int) -> tuple[int, int]:
    """Returns the integer that starts at `at`, and the place after it."""
    value = shift = 0
    while body[at] & 0x80:
        value, shift, at = value | (body[at] & 0x7F) << shift, shift + 7, at + 1
    return value | body[at] << shift, at + 1
