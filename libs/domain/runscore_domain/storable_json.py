"""Reads a result's JSON into values that Postgres can store."""

import json
import math
from typing import Any

from runscore_contracts import jsontext
from runscore_contracts.limits import MAX_NESTING


def parse_storable_object(text: str) -> dict[str, Any]:
    """NaN is read as null, and NUL or a broken character as U+FFFD. A `ValueError` has words that follow a subject."""
    text = jsontext.repaired_json(text)
    if jsontext.nests_too_deeply(text):
        raise ValueError(f"is nested over {MAX_NESTING} levels deep")
    try:
        value = to_storable(json.loads(text, strict=False))
    except ValueError as error:
        what = {"": "it is empty", "<": "it is a web page"}.get(text.lstrip()[:1], error)
        raise ValueError(f"is not JSON ({what})") from None
    if not isinstance(value, dict):
        raise ValueError("is not a JSON object")
    return value


def to_storable(value: object) -> object:
    match value:
        case str():
            return jsontext.without_nul(value)
        case float() if math.isinf(value):
            return None
        case list():
            return [to_storable(item) for item in value]
        case dict():
            return {to_storable(key): to_storable(item) for key, item in value.items()}
    return value
