"""Places a Codex thread among the others: which session it is of, and which of its lines it has inherited."""

import re
from datetime import datetime, timedelta
from pathlib import Path

from runscore.importers.formats import Fields
from runscore.importers.transcripts.json_files import well_formed_records

_UUID_7 = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-7")
_LONGEST_GAP_IN_A_COPY = timedelta(seconds=1)
_DEEPEST_NESTING = 16


def _spawning(meta: Fields) -> Fields:
    match meta.get("source"):
        case {"subagent": {"thread_spawn": dict(spawning)}}:
            return spawning
        case {"subagent": str(role)} | {"subagent": {"other": str(role)}}:
            return {"agent_role": role}
    return {}


def sub_agent_role(meta: Fields) -> str:
    return str(meta.get("agent_role") or _spawning(meta).get("agent_role") or "sub-agent")


def root_thread_id(meta: Fields, path: Path) -> str:
    """A sub-agent belongs to the session of its first ancestor. Older versions name only its parent."""
    thread_id: str = meta["id"]
    for _ in range(_DEEPEST_NESTING):
        parent_id = meta.get("parent_thread_id") or _spawning(meta).get("parent_thread_id")
        if not parent_id:
            break
        if meta.get("session_id", thread_id) != thread_id:
            return str(meta["session_id"])
        thread_id, meta = parent_id, _read_meta_of_thread(parent_id, path)
    return thread_id


def _read_meta_of_thread(thread_id: str, beside: Path) -> Fields:
    """Codex has a folder for each day, within one for its month and one for its year."""
    folder = beside.absolute().parent
    is_by_day = len(folder.parents) > 2 and all(part.isdecimal() for part in folder.parts[-3:])
    files = folder.parents[2].glob("*/*/*/rollout-*") if is_by_day else folder.glob("rollout-*")
    for path in files:
        if f"{thread_id}.jsonl" in path.name:
            return dict(next(well_formed_records(path), {}).get("payload") or {})
    return {}


class InheritedLines:
    """A forked thread starts with a copy of its parent's lines, which are dated anew at the fork."""

    def __init__(self, meta: Fields, at: datetime) -> None:
        self._thread_id = str(meta["id"])
        self._first_own_ordinal = meta.get("subagent_history_start_ordinal")
        self._is_in_copy = bool(meta.get("forked_from_id"))
        self._has_dated_turns = False
        self._last_at = at

    def includes(self, record: Fields, at: datetime) -> bool:
        """It must be asked about each line in turn."""
        if self._first_own_ordinal is not None and "ordinal" in record:
            return bool(record["ordinal"] < self._first_own_ordinal)
        if self._is_in_copy:
            turn_id = str(record.get("payload", {}).get("turn_id"))
            if _UUID_7.match(turn_id) and _UUID_7.match(self._thread_id):
                # Such an id starts with the time at which it was made, and a copy keeps the id.
                self._has_dated_turns, self._is_in_copy = True, turn_id[:13] < self._thread_id[:13]
            elif not self._has_dated_turns:
                self._is_in_copy = at - self._last_at <= _LONGEST_GAP_IN_A_COPY
            self._last_at = at
        return self._is_in_copy
