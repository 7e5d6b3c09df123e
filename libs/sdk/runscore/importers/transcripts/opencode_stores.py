"""Finds opencode's sessions in its three stores: an export, its database, and the JSON files of older versions."""

import json
import re
import sqlite3
import time
from collections.abc import Iterator, Mapping
from contextlib import closing
from datetime import datetime
from pathlib import Path

from runscore.importers.formats import Fields, Format, ImportedRun, UnreadableFileError
from runscore.importers.transcripts import json_files
from runscore.importers.transcripts.opencode import read_session
from runscore_contracts.times import EPOCH

_SESSION_ID = re.compile(rb'"id"\s*:\s*"ses_')
_EXPORT = re.compile(rb'"info"\s*:\s*\{')
_SQLITE = b"SQLite format 3\0"
_SESSIONS = """
    SELECT id, parent_id, directory, version, time_created,
           (SELECT max(time_updated) FROM message WHERE session_id = session.id) AS last_changed
    FROM session ORDER BY time_created, id
"""


def _is_json_of_a_session(start: bytes) -> bool:
    return bool(_SESSION_ID.search(start) and (_EXPORT.search(start) or b'"title"' in start))


def _read_json_file(path: Path) -> Iterator[ImportedRun]:
    document = json_files.read_document(path)
    try:
        session = document.get("info", document)
        messages = document["messages"] if "info" in document else _messages_in_files(path, session["id"])
        root_id = session.get("parentID") or session["id"]
        yield from read_session(session, messages, root_id, has_settled=json_files.has_settled(path))
    except json_files.MALFORMED:
        raise UnreadableFileError("it lacks the session's id or its messages") from None


def _messages_in_files(session_file: Path, session_id: str) -> Iterator[Fields]:
    """The session's file is storage/session/PROJECT/ID.json, and each message and each part has a file of its own."""
    storage = session_file.absolute().parent.parent.parent
    if not (storage / "message").is_dir():
        raise UnreadableFileError("it names an opencode session, but the folder of its messages is not there")
    for path in sorted((storage / "message" / session_id).glob("*.json")):
        parts = map(json_files.read_document, sorted((storage / "part" / path.stem).glob("*.json")))
        yield {"info": json_files.read_document(path), "parts": list(parts)}


def _is_database(start: bytes) -> bool:
    """The schema may lie beyond the start, so any SQLite file is opened, and one with other tables gives no runs."""
    return start.startswith(_SQLITE)


def _read_database(path: Path, changed_since: datetime = EPOCH) -> Iterator[ImportedRun]:
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as database:
            database.row_factory = sqlite3.Row
            tables = {row["name"] for row in database.execute("SELECT name FROM sqlite_master")}
            if "session_v2" in tables:
                yield ImportedRun(
                    "", problems=["the sessions of opencode 2 cannot be read from its database"]
                )
            if tables >= {"session", "message", "part"}:
                yield from _read_sessions(database, changed_since)
    except (sqlite3.Error, ValueError) as error:
        raise UnreadableFileError(
            f"it cannot be read as opencode's database ({type(error).__name__})"
        ) from None


def _read_sessions(database: sqlite3.Connection, changed_since: datetime) -> Iterator[ImportedRun]:
    rows = database.execute(_SESSIONS).fetchall()
    parents = {row["id"]: row["parent_id"] for row in rows}
    for row in rows:
        changed_secs = (row["last_changed"] or 0) / 1000
        # A session that has settled since then may have a last message to give.
        if changed_secs + json_files.SETTLED_AFTER_SECS >= changed_since.timestamp():
            session = {**row, "time": {"created": row["time_created"]}}
            has_settled = time.time() - changed_secs > json_files.SETTLED_AFTER_SECS
            messages = _messages_in_database(database, row["id"])
            yield from read_session(session, messages, _root_id(row["id"], parents), has_settled=has_settled)


def _root_id(session_id: str, parents: Mapping[str, str | None]) -> str:
    for _ in parents:
        if not (parent_id := parents.get(session_id)):
            break
        session_id = parent_id
    return session_id


def _messages_in_database(database: sqlite3.Connection, session_id: str) -> Iterator[Fields]:
    query = "SELECT id, data FROM message WHERE session_id = ? ORDER BY time_created, id"
    for message_id, info in database.execute(query, [session_id]).fetchall():
        parts = database.execute("SELECT data FROM part WHERE message_id = ? ORDER BY id", [message_id])
        yield {
            "info": {**json.loads(info), "id": message_id},
            "parts": [json.loads(data) for (data,) in parts],
        }


OPENCODE_FILE = Format("opencode", _is_json_of_a_session, _read_json_file)
OPENCODE_DATABASE = Format("opencode", _is_database, _read_database, _read_database)
