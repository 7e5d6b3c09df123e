"""What an event's usual fields mean."""

_FAILED = frozenset({"error", "failed", "timeout", "rejected"})
_MAX_TOKENS = 2**31 - 1


def is_error(event_type: str, error: object, outcome: object, status: object) -> bool:
    return event_type == "error" or bool(error) or _says_failed(outcome) or _says_failed(status)


def _says_failed(value: object) -> bool:
    return isinstance(value, str) and value.lower() in _FAILED


def token_count(value: object) -> int | None:
    """A data frame writes 1200 as 1200.0, which is the same JSON number."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return value if type(value) is int and 0 <= value <= _MAX_TOKENS else None
