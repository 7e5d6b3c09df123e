"""Takes what model requests repeat out of their payloads, and puts it back byte for byte.

A part is one message, a `system` or a `tools`, numbered within its session. Where parts stood, the stored payload has
a gap: `\\x01messages 1-40,7-7 , \\x01` is the field, runs of numbers, and what came between two parts. JSON text
cannot hold that control character, so nothing else looks like a gap.
"""

import hashlib
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import NamedTuple

import msgspec
from msgspec import Raw

GAP_PATTERN = "\x01([a-z]+) ([0-9,-]+) ([^\x01]*)\x01"

# A smaller field is not shared, because a row for each part would take more room than repeating it.
_SMALLEST_WORTH_SHARING = 1024
# These two limits bound the memory that a list of tiny items can take.
_MOST_COMMAS = 500_000
_SMALLEST_AVERAGE_MESSAGE = 32

_GAP = re.compile(GAP_PATTERN.encode())
_UP_TO_VALUE = re.compile(rb'\s*[{,]\s*"(?:[^"\\]|\\.)*"\s*:\s*')
_BETWEEN_ITEMS = re.compile(rb"\s*,\s*")
_LIST_START = re.compile(rb"\[\s*")

decode_fields = msgspec.json.Decoder(dict[str, Raw]).decode
decode_items = msgspec.json.Decoder(list[Raw]).decode

Parts = Mapping[int, bytes]
NumberRange = tuple[int, int]


class RepeatedField(NamedTuple):
    """Holds a field's parts, and where they stand in the payload."""

    field: str
    start: int
    end: int
    separator: bytes
    parts: list[bytes]
    digests: list[bytes]


def _build_repeated_field(field: str, start: int, separator: bytes, parts: list[bytes]) -> RepeatedField:
    end = start + sum(map(len, parts)) + len(separator) * (len(parts) - 1)
    digests = [hashlib.sha256(part).digest()[:16] for part in parts]
    return RepeatedField(field, start, end, separator, parts, digests)


def find_repeated_fields(payload: bytes) -> list[RepeatedField]:
    """Returns a model request's shareable fields in order. A request that has a key twice is left whole."""
    if len(payload) < _SMALLEST_WORTH_SHARING:
        return []
    found, position = [], 0
    for name, raw in decode_fields(payload).items():
        lead = _UP_TO_VALUE.match(payload, position)
        if not (lead and payload.startswith(raw, lead.end())):
            return []
        start, position = lead.end(), lead.end() + len(raw)
        if len(raw) < _SMALLEST_WORTH_SHARING:
            continue
        if name == "messages" and (messages := _repeated_messages_field(bytes(raw), start)):
            found.append(messages)
        elif name in ("system", "tools"):
            found.append(_build_repeated_field(name, start, b"", [bytes(raw)]))
    return found if payload[position:].strip() == b"}" else []


def _json_list_items(text: bytes) -> list[bytes] | None:
    is_list = text.startswith(b"[") and text.count(b",") <= _MOST_COMMAS
    return list(map(bytes, decode_items(text))) if is_list else None


def _repeated_messages_field(text: bytes, offset: int) -> RepeatedField | None:
    """Returns None unless the messages are a list with the same spacing throughout, as every encoder writes one."""
    opening = _LIST_START.match(text)
    parts = _json_list_items(text)
    if not (opening and parts) or len(text) < _SMALLEST_AVERAGE_MESSAGE * len(parts):
        return None
    between = _BETWEEN_ITEMS.match(text, opening.end() + len(parts[0]))
    separator = between[0] if between else b""
    if not text.startswith(separator.join(parts), opening.end()):
        return None
    return _build_repeated_field("messages", offset + opening.end(), separator, parts)


def payload_with_gaps(payload: bytes, numbered: Iterable[tuple[RepeatedField, list[int]]]) -> bytes:
    pieces: list[bytes] = []
    position = 0
    for repeated, numbers in numbered:
        runs = ",".join(f"{first}-{last}" for first, last in consecutive_ranges(numbers))
        gap = b"\x01%s %s %s\x01" % (repeated.field.encode(), runs.encode(), repeated.separator)
        pieces += payload[position : repeated.start], gap
        position = repeated.end
    return b"".join([*pieces, payload[position:]])


def consecutive_ranges(numbers: Iterable[int]) -> list[NumberRange]:
    runs: list[NumberRange] = []
    for number in numbers:
        first = runs.pop()[0] if runs and runs[-1][1] == number - 1 else number
        runs.append((first, number))
    return runs


def _part_numbers_in_gap(gap: re.Match[bytes]) -> Iterator[int]:
    runs = (run.split(b"-") for run in gap[2].split(b","))
    return chain.from_iterable(range(int(first), int(last) + 1) for first, last in runs)


def _parts_in_gap(gap: re.Match[bytes], parts: Parts) -> Iterator[bytes]:
    return map(parts.__getitem__, _part_numbers_in_gap(gap))


def part_numbers_used(text: bytes) -> set[int]:
    if b"\x01" not in text:
        return set()
    return set(chain.from_iterable(map(_part_numbers_in_gap, _GAP.finditer(text))))


def with_gaps_filled(text: bytes, parts: Parts) -> bytes:
    """`text` is a stored payload, or several payloads of one session within other JSON."""
    return _GAP.sub(lambda gap: gap[3].join(_parts_in_gap(gap, parts)), text)


def request_fields_and_messages(stored: bytes, parts: Parts) -> tuple[dict[str, bytes], list[bytes] | None]:
    """The messages are None unless they are a list. Shared parts are neither copied nor parsed."""
    fields = {name: bytes(raw) for name, raw in decode_fields(_GAP.sub(b"0", stored)).items()}
    gaps = {gap[1].decode(): list(_parts_in_gap(gap, parts)) for gap in _GAP.finditer(stored)}
    messages = gaps.pop("messages", None) or _json_list_items(fields.get("messages", b""))
    return fields | {name: its_parts[0] for name, its_parts in gaps.items()}, messages
