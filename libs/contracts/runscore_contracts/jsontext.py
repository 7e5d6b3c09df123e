"""Works on JSON as text, so that everything else in it stays as it was written."""

import json
import re
from collections.abc import Callable
from itertools import accumulate
from typing import Any

from runscore_contracts.limits import MAX_NESTING

REPLACEMENT = "\ufffd"

# The closing quote is optional so that a cut-off string is passed over once, not once for each quote in it.
STRING_PATTERN = r'"(?:[^"\\\n]++|\\.)*+"?'

_NOT_A_BRACKET = re.compile(rf'(?:{STRING_PATTERN}|[^"\[\]{{}}]++)++')
_STRING_OR_CONSTANT = re.compile(rf"({STRING_PATTERN})|-?Infinity|NaN")
_ESCAPE_OR_HALF = re.compile(
    r"(\\\\|\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2})"
    r"|\\u[dD][89a-fA-F][0-9a-fA-F]{2}|[\ud800-\udfff]"
)
_STEP = {"[": 1, "{": 1, "]": -1, "}": -1}


def repaired_json(text: str) -> str:
    """Mends what common encoders write and JSON forbids: bare NaN and Infinity, and half a surrogate pair."""
    if "NaN" in text or "Infinity" in text:
        text = _STRING_OR_CONSTANT.sub(lambda match: match[1] or "null", text)
    return _ESCAPE_OR_HALF.sub(lambda match: match[1] or REPLACEMENT, text)


def nests_too_deeply(text: str) -> bool:
    # Removing the brackets is several times as quick as counting them, which looks at each character in turn.
    raw = text.encode(errors="ignore")
    if len(raw) - len(raw.replace(b"{", b"", MAX_NESTING).replace(b"[", b"", MAX_NESTING)) < MAX_NESTING:
        return False
    depths = accumulate(map(_STEP.__getitem__, _NOT_A_BRACKET.sub("", text)))
    return any(map(MAX_NESTING.__lt__, depths))


def _parse_int_unless_huge(digits: str) -> int | str:
    """Python refuses to read an integer of over 4,300 digits, so such a one stays text."""
    return digits if len(digits) > 4300 else int(digits)


parse_json = json.JSONDecoder(parse_int=_parse_int_unless_huge).decode
parse_payload: Callable[[str], dict[str, Any]] = parse_json


def without_nul(text: str) -> str:
    """Postgres text cannot hold NUL."""
    return text.replace("\0", REPLACEMENT)
