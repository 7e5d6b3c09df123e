"""Sessions as CSV that a spreadsheet opens rightly and never runs."""

import csv
import io
import json
from collections.abc import AsyncIterator, Iterable
from datetime import datetime

from runscore_contracts.api import Session
from runscore_contracts.times import format_time
from runscore_domain.filters import SessionQuery
from runscore_store.database import Database
from runscore_store.sessions import reads as sessions

_OF_SESSION = (
    "session_id",
    "agent_id",
    "environment",
    "release",
    "started_at",
    "ended_at",
    "event_count",
    "error_count",
    "input_tokens",
    "output_tokens",
    "evaluation_state",
)
_OF_EVALUATION = ("status", "error", "summary", "evaluator_version")


async def write(
    database: Database, query: SessionQuery, keys: list[str], *, evaluator_set: bool
) -> AsyncIterator[str]:
    # Without the BOM, Excel reads the file in the machine's own code page.
    yield "\ufeff" + _lines([[*_OF_SESSION, *_OF_EVALUATION, *(f"score:{key}" for key in keys)]])
    while True:
        page = await sessions.page(database, query, evaluator_set=evaluator_set)
        yield _lines(_row(session, keys) for session in page.sessions)
        if page.next_cursor is None:
            return
        query = query.model_copy(update={"cursor": page.next_cursor})


def _row(session: Session, keys: list[str]) -> list[object]:
    result = session.latest_evaluation
    scores = (result and result.scores) or {}
    return [
        *(getattr(session, name) for name in _OF_SESSION),
        *(getattr(result, name, None) for name in _OF_EVALUATION),
        *map(scores.get, keys),
    ]


def _lines(rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(map(_cell, row) for row in rows)
    return text.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, datetime):
        return format_time(value)
    if isinstance(value, bool | list | dict):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, str) and (
        value.startswith(("\t", "\r")) or value.lstrip().startswith(tuple("=+-@"))
    ):
        return f"'{value}"
    return value
