"""How values are written on a page."""

import json
import re
from datetime import UTC, datetime, timedelta
from urllib.parse import quote

from markupsafe import Markup

from runscore_contracts.figures import format_duration, format_measure

_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f]")

_LONGEST_NAME = 120


def with_control_characters_shown(value: object) -> object:
    """A browser drops NUL and hides other control characters, so each is shown as its Unicode picture."""
    if isinstance(value, str) and not isinstance(value, Markup):
        return _CONTROL.sub(lambda match: chr(0x2400 + ord(match[0])), value)
    return value


def is_finite_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 1e308


def format_score(value: object, unit: bool = True, name: str = "") -> str:
    """Writes a score of any type. One on the `unit` scale from 0 to 1 keeps two decimals."""
    if value is None:
        return "n/a"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int | float) and is_finite_number(value):
        return format_measure(name, value, is_unit=unit)
    return shortened(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False), 40)


def format_count(number: float) -> str:
    return f"{number:,.0f}"


def format_moment(time: datetime) -> str:
    return time.strftime("%b %-d %H:%M:%S" if time.year == datetime.now(UTC).year else "%Y-%m-%d %H:%M:%S")


def format_span(duration: timedelta | float) -> str:
    return format_duration(duration.total_seconds() if isinstance(duration, timedelta) else duration)


def shortened(text: str, most: int) -> str:
    """Names that start alike differ at the end, so their middle gives way. A longer limit is for prose."""
    end = most // 3 if most <= _LONGEST_NAME else 0
    return text if len(text) <= most else f"{text[: most - 1 - end]}…{text[len(text) - end :]}"


def session_url(session_id: str) -> str:
    return f"/sessions/{quote(session_id, safe='')}"
