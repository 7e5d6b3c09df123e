"""Sessions as CSV that a spreadsheet opens rightly and never runs."""

import csv
import io
import json
from collections.abc import AsyncIterator, Iterable
from datetime import datetime

from runscore_contracts.sessions import Session
from runscore_contracts.times import format_time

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


async def write(keys: list[str], pages: AsyncIterator[list[Session]]) -> AsyncIterator[str]:
    # Without the BOM, Excel reads the file in the machine's own code page.
    yield "\ufeff" + _lines([[*_OF_SESSION, *_OF_EVALUATION, *(f"score:{key}" for key in keys)]])
    async for sessions in pages:
        yield _lines(_row(session, keys) for session in sessions)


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
