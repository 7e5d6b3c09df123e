"""Reads what a `model_response` used, from its own fields or from the provider's `usage` object within it."""

from contextlib import suppress
from functools import lru_cache
from typing import Any

import msgspec

from runscore_contracts import usage
from runscore_domain.repeats import decode_fields
from runscore_ingest.events.fields import decode_raw_json

_USAGE_OBJECTS = ("usage", "usage_metadata", "usageMetadata")


@lru_cache(maxsize=4096)
def is_usage_field(name: str) -> bool:
    """A field such as `input` or `total` may hold anything, so a count's name must say that it counts tokens."""
    is_unambiguous = "token" in name.lower() or name in (usage.COST, usage.TIER, *usage.OTHER_UNITS)
    return name in _USAGE_OBJECTS or (is_unambiguous and usage.unit_named(name) is not None)


def usage_in_payload(payload: str) -> dict[str, Any]:
    """The provider's object wins, because counts that were copied out of it may leave the cache out."""
    own: dict[str, Any] = {}
    with suppress(msgspec.DecodeError):
        own = {
            name: decode_raw_json(raw) for name, raw in decode_fields(payload).items() if is_usage_field(name)
        }
    objects = [own.pop(name) for name in _USAGE_OBJECTS if name in own]
    used = usage.read_usage(own)
    return used | usage.read_usage(objects[0]) if objects and isinstance(objects[0], dict) else used
