"""Reads times as senders write them, and writes them in Runscore's one way."""

import re
import reprlib
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_END = datetime(3000, 1, 1, tzinfo=UTC)
_MILLISECONDS_ABOVE = 1e11

_EPOCH_TEXT = re.compile(r"\d{9,13}(?:\.\d+)?", re.ASCII)
_YEAR_LAST = re.compile(r"\d\d?[-/.]\d\d?[-/.]\d\d")
_YEAR_FIRST = re.compile(
    r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)"
    r"(?:[T\s]+(\d\d?)(:\d\d(?::\d\d(?:[.,]\d+)?)?)\s*([+-]\d\d(?::?\d\d)?)?\s*(?:Z|UTC|GMT)?)?",
    re.ASCII | re.IGNORECASE,
)
_DURATION = re.compile(r"(\d{1,7}) ?([smhdwSHDW])", re.ASCII)
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_LONGEST_DURATION = timedelta(days=3660)
_ADVICE = "write it like 2026-03-01T10:00:00Z"

_shown = reprlib.Repr()
_shown.maxstring = 60


def parse_time(value: object) -> datetime:
    """Reads ISO 8601 (UTC if it has no zone) or epoch time. The `ValueError` names the value and the fix."""
    try:
        moment = _parse_iso_or_epoch_time(value)
    except (ValueError, OverflowError):
        ambiguous = isinstance(value, str) and _YEAR_LAST.match(value.strip())
        fault = "is ambiguous: the day or the month could be first" if ambiguous else "is not a time"
        raise ValueError(f"{_shown.repr(value)} {fault}; {_ADVICE}") from None
    if not EPOCH <= moment < _END:
        raise ValueError(f"{_shown.repr(value)} is not between the years 1970 and 2999; {_ADVICE}")
    return moment.astimezone(UTC)


def _parse_iso_or_epoch_time(value: object) -> datetime:
    if isinstance(value, str):
        text = value.strip()
        try:
            value = float(text) if _EPOCH_TEXT.fullmatch(text) else datetime.fromisoformat(text)
        except ValueError:
            value = datetime.fromisoformat(_respelled_as_iso(text))
    if isinstance(value, datetime):
        return value if value.tzinfo else value.replace(tzinfo=UTC)
    if isinstance(value, int | float) and not isinstance(value, bool):
        if value > _MILLISECONDS_ABOVE:
            return EPOCH + timedelta(milliseconds=value)
        return EPOCH + timedelta(seconds=value)
    raise ValueError


def _respelled_as_iso(text: str) -> str:
    """Respells the year-first forms that loggers and databases write, such as `2026/3/1 9:00 UTC`."""
    match = _YEAR_FIRST.fullmatch(text)
    if not match:
        raise ValueError
    year, month, day, hour, rest, offset = match.groups("")
    return f"{year}-{month:0>2}-{day:0>2}T{hour:0>2}{rest}{offset}"


def parse_duration(text: str) -> timedelta:
    match = _DURATION.fullmatch(text.strip())
    duration = timedelta(**{_UNITS[match[2].lower()]: int(match[1])}) if match else timedelta()
    if not timedelta() < duration <= _LONGEST_DURATION:
        examples = "90s, 15m, 24h, 7d or 4w"
        raise ValueError(f"{_shown.repr(text)} is not a duration like {examples}, up to ten years")
    return duration


def format_time(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")


def parse_retry_after_secs(header: str) -> float:
    with suppress(ValueError):
        return min(max(0.0, float(header)), 1e9)
    with suppress(ValueError, TypeError, OverflowError):
        moment = _parse_iso_or_epoch_time(parsedate_to_datetime(header))
        return max(0.0, (moment - datetime.now(UTC)).total_seconds())
    return 0
