"""A page's search, which shows its newest matches while it goes on."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple


class SearchProgress(NamedTuple):
    """Of a search that has not filled its page yet."""

    found: Sequence[int] = ()
    """Events' ids. For a session, which may have an id too long for a URL, that of its first."""
    reached: str | None = None
    """The cursor that it goes on from."""
    time: datetime | None = None
    """Of that cursor's row."""
