"""Asks the server what it already holds of the sessions that are being imported."""

from collections.abc import Iterable, Iterator, Mapping

from runscore.api import Api
from runscore.importers.formats import ImportedRun
from runscore.importers.recognising import FORMATS
from runscore_contracts.limits import MAX_ID_BYTES
from runscore_contracts.sessions import Session

MOST_SESSIONS_LOOKED_UP = 100

_FORMAT_TAG = "imported_from"
_FORMAT_NAMES = frozenset(one.name for one in FORMATS)
_MOST_ID_BYTES_LOOKED_UP = 5000


def load_sessions(api: Api, session_ids: Iterable[str]) -> Iterator[Session]:
    """The ids go in a URL, whose length proxies limit."""
    ids: list[str] = []
    size = 0
    for session_id in filter(_may_be_stored, session_ids):
        ids.append(session_id)
        size += len(session_id.encode())
        if len(ids) == MOST_SESSIONS_LOOKED_UP or size > _MOST_ID_BYTES_LOOKED_UP:
            yield from api.sessions(session_id=ids, limit=MOST_SESSIONS_LOOKED_UP)
            ids, size = [], 0
    if ids:
        yield from api.sessions(session_id=ids, limit=MOST_SESSIONS_LOOKED_UP)


def _may_be_stored(session_id: str) -> bool:
    """One id that the server refuses would fail the request for all of them."""
    text = session_id.encode(errors="replace")
    return 0 < len(text) <= MAX_ID_BYTES and b"\0" not in text and text.decode() == session_id


def tag_with_format(run: ImportedRun, format_name: str) -> None:
    for event in run.events:
        if event["type"] == "agent_start" and not event.get("parent_id"):
            tags = event.get("tags") or {}
            listed = tags if isinstance(tags, dict) else dict.fromkeys(tags, True)
            event["tags"] = {**listed, _FORMAT_TAG: format_name}


def find_sessions_from_other_formats(api: Api, formats: Mapping[str, str | None]) -> list[str]:
    """`formats` gives each session's format now, or None for spans. Two formats make other events of one run."""
    found = []
    for session in load_sessions(api, formats):
        was, now = session.tags.get(_FORMAT_TAG), formats.get(session.session_id)
        has_known_format = was in _FORMAT_NAMES or session.traced_calls is not None
        if session.session_id in formats and has_known_format and was != now:
            found.append(session.session_id)
    return found
