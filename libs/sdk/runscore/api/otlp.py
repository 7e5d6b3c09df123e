"""Reads OTLP's two small replies. A protobuf library would tie the user's own to one range of versions."""

from contextlib import suppress
from typing import NamedTuple

import httpx

PROTOBUF = "application/x-protobuf"

_LENGTH_DELIMITED = 2


class ExportReceipt(NamedTuple):
    rejected: int
    """How many spans or log records were not stored."""
    message: str


def read_export_receipt(response: httpx.Response) -> ExportReceipt:
    if response.headers.get("content-type") == PROTOBUF:
        _, outer_messages = _read_fields(response.content)
        numbers, texts = _read_fields(outer_messages.get(1, b""))
        return ExportReceipt(numbers.get(1, 0), texts.get(2, b"").decode())
    partial = response.json().get("partialSuccess", {})
    rejected = partial.get("rejectedSpans", partial.get("rejectedLogRecords", 0))
    return ExportReceipt(int(rejected), partial.get("errorMessage", ""))


def read_status_message(body: bytes) -> str | None:
    """Returns the message of a `google.rpc.Status`, which is how a request in protobuf is refused."""
    with suppress(LookupError, ValueError):
        return _read_fields(body)[1][2].decode()
    return None


def _read_fields(body: bytes) -> tuple[dict[int, int], dict[int, bytes]]:
    """Returns a message's integer fields and its length-delimited ones, each by number. These replies have no other."""
    numbers, strings, at = {}, {}, 0
    while at < len(body):
        tag, at = _read_varint(body, at)
        value, at = _read_varint(body, at)
        if tag & 7 == _LENGTH_DELIMITED:
            strings[tag >> 3], at = body[at : at + value], at + value
        else:
            numbers[tag >> 3] = value
    return numbers, strings


def _read_varint(body: bytes, at: int) -> tuple[int, int]:
    """Returns the integer that starts at `at`, and the place after it."""
    value = shift = 0
    while body[at] & 0x80:
        value, shift, at = value | (body[at] & 0x7F) << shift, shift + 7, at + 1
    return value | body[at] << shift, at + 1
