"""How values are written on a page."""

import json
import math
import re
from datetime import UTC, datetime, timedelta
from urllib.parse import quote

from markupsafe import Markup

from runscore_contracts.figures import telling_apart

_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f]")

_LONGEST_NAME = 120


def visible(value: object) -> object:
    """A browser drops NUL and hides other control characters, so each is shown as its Unicode picture."""
    if isinstance(value, str) and not isinstance(value, Markup):
        return _CONTROL.sub(lambda match: chr(0x2400 + ord(match[0])), value)
    return value


def is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 1e308


def score(value: object, unit: bool = True) -> str:
    """Two decimals on the 0..1 scale, and otherwise what the size calls for."""
    if value is None:
        return "n/a"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if not (isinstance(value, int | float) and is_number(value)):
        return shorten(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False), 40)
    if 0 < abs(value) < 0.005 or abs(value) >= 1e12:
        return f"{value:.3g}"
    if 0.995 <= value < 1:
        return telling_apart(value, 1)[0]
    return f"{value:,.2f}" if unit else f"{value:,.2f}".rstrip("0").rstrip(".")


def apart(first: float, second: float, unit: bool = True) -> tuple[str, str]:
    """Two scores side by side, which read the same only if they are."""
    texts = score(first, unit), score(second, unit)
    return texts if texts[0] != texts[1] or math.isclose(first, second) else telling_apart(first, second)


def count(number: float) -> str:
    return f"{number:,.0f}"


def moment(time: datetime) -> str:
    return time.strftime("%b %-d %H:%M:%S" if time.year == datetime.now(UTC).year else "%Y-%m-%d %H:%M:%S")


def span(duration: timedelta | float) -> str:
    seconds = duration.total_seconds() if isinstance(duration, timedelta) else duration
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    for size, unit in ((86400, "d"), (3600, "h"), (60, "min")):
        if seconds >= size:
            return f"{seconds / size:,.1f} {unit}".replace(".0 ", " ")
    return f"{seconds:.1f} s".replace(".0 ", " ")


def shorten(text: str, most: int) -> str:
    """Names that start alike differ at the end, so their middle gives way. A longer limit is for prose."""
    end = most // 3 if most <= _LONGEST_NAME else 0
    return text if len(text) <= most else f"{text[: most - 1 - end]}…{text[len(text) - end :]}"


def session_url(session_id: str) -> str:
    return f"/sessions/{quote(session_id, safe='')}"
