"""Finds the lines that a Claude Code transcript has copied from another.

Resuming or forking a session may start a new file with the old lines, and a sub-agent's file may start with its
parent's. A copy keeps its line's `uuid`.
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from runscore.importers.formats import Fields, UnreadableFileError
from runscore.importers.transcripts.json_files import well_formed_records


def session_file(path: Path, session_id: str) -> Path | None:
    """Returns the main transcript of a session, if it lies beside this file or above it and is another file."""
    if path.stem == session_id:
        return None
    above = (folder.parent for folder in path.absolute().parents if folder.name == session_id)
    candidates = (folder / f"{session_id}.jsonl" for folder in (path.parent, *above))
    return next((candidate for candidate in candidates if candidate.is_file()), None)


def line_ids_in(path: Path) -> frozenset[str]:
    return _line_ids_at_size(path, path.stat().st_size)


def line_ids_of_originals(path: Path) -> set[str]:
    """Returns the ids in the files that start as this one does, and that were there first.

    Of two such files, the original is the one that stopped or went on first after the lines that they share.
    """
    first_id = _first_own_line_id(path)
    by_first_id = _files_by_first_line_id(path.parent, path.parent.stat().st_mtime_ns) if first_id else {}
    found: set[str] = set()
    for other in by_first_id.get(first_id or "", ()):
        if other != path and other.exists() and _parting(other, path) < _parting(path, other):
            found |= line_ids_in(other)
    return found


def _parting(path: Path, other: Path) -> tuple[str, str]:
    """Returns the time of the file's first line that the other lacks, and its name to settle a tie."""
    shared = line_ids_in(other)
    own = (record for record in _messages(path) if record["uuid"] not in shared)
    return str(next(own, {}).get("timestamp", "")), path.name


def _messages(path: Path) -> Iterator[Fields]:
    with suppress(OSError, EOFError, UnreadableFileError):
        for record in well_formed_records(path):
            if isinstance(record.get("uuid"), str) and "message" in record:
                yield record


@lru_cache(maxsize=8)
def _line_ids_at_size(path: Path, size: int) -> frozenset[str]:
    return frozenset(
        ids for record in well_formed_records(path) if isinstance(ids := record.get("uuid"), str)
    )


def _first_own_line_id(path: Path) -> str | None:
    """Returns None for a file that says where it was copied from, because such a file is no original."""
    first = next(_messages(path), {})
    return first["uuid"] if first.get("sessionId") == path.stem and "forkedFrom" not in first else None


@lru_cache(maxsize=8)
def _files_by_first_line_id(folder: Path, modified_ns: int) -> dict[str, list[Path]]:
    files = defaultdict[str, list[Path]](list)
    for path in folder.glob("*.jsonl"):
        if first_id := _first_own_line_id(path):
            files[first_id].append(path)
    return files
