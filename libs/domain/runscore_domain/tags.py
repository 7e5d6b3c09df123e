"""Reads a session's tags, which are a flat object of texts."""

from typing import NamedTuple

import msgspec
from msgspec import Raw

from runscore_contracts.jsontext import without_nul

MOST_TAGS = 32
LONGEST_BYTES = 256

_decode = msgspec.json.Decoder(dict[str, Raw] | list[Raw] | None).decode
_decode_text = msgspec.json.Decoder(str).decode


class Tags(NamedTuple):
    kept: dict[str, str]
    left_out: int = 0

    @property
    def left_out_warning(self) -> str:
        sizes = f"up to {MOST_TAGS} keys, with up to {LONGEST_BYTES} bytes in a key or a value"
        return f"{self.left_out:,} tag(s) left out: `tags` is a flat object of {sizes}"


def read_tags(text: bytes) -> Tags:
    """`text` is JSON. Each word of a list is a tag with the value `true`."""
    try:
        given = _decode(text) or {}
    except msgspec.ValidationError:
        return Tags({}, 1)
    if isinstance(given, list):
        pairs = [(_tag_text(word), "true") for word in given]
    else:
        pairs = [(key, _tag_text(raw)) for key, raw in given.items() if bytes(raw) not in (b"null", b'""')]
    fitting = [pair for pair in pairs if _fits_in_a_tag(pair[0]) and _fits_in_a_tag(pair[1])][:MOST_TAGS]
    return Tags({without_nul(key): without_nul(value) for key, value in fitting}, len(pairs) - len(fitting))


def _tag_text(value: Raw) -> str:
    """A number keeps its spelling, and a nested value gives the empty text."""
    text = bytes(value)
    return _decode_text(text) if text.startswith(b'"') else "" if text[:1] in b"[{" else text.decode()


def _fits_in_a_tag(text: str) -> bool:
    return 0 < len(text.encode()) <= LONGEST_BYTES
