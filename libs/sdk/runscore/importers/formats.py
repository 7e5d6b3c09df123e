"""Says what a format's reader gives."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

Fields = dict[str, Any]


class UnreadableFileError(Exception):
    """The message names the cause, and the line if there is one. It never quotes a transcript."""


@dataclass
class ImportedResult:
    """Holds the scores that another program gave a run."""

    evaluator: str
    scores: Fields
    reasoning: Fields = field(default_factory=dict)
    completed_at: datetime | None = None
    """This is None if the source gives no time, and the result is then dated at the run's end."""


@dataclass
class ImportedRun:
    """Holds a session, or a part of one. Reading a file again, or after it has grown, must give the same lines."""

    session_id: str
    events: list[Fields] = field(default_factory=list)
    resource_spans: list[Fields] = field(default_factory=list)
    """These are whole traces in OTLP's JSON, for a source that keeps spans."""
    results: list[ImportedResult] = field(default_factory=list)
    labels: list[Fields] = field(default_factory=list)
    """These are people's marks, with the fields of `POST /v1/labels`."""
    problems: list[str] = field(default_factory=list)
    """Each names a line or a record that could not be read, and cost nothing else."""
    is_undated: bool = False
    """The source gives no times. The session's events then start at the epoch, and the importer moves them."""
    is_being_written: bool = False
    """The program may still add to its last reply, which is left out until it is whole."""


class Format(NamedTuple):
    name: str
    is_start_of_one: Callable[[bytes], bool]
    """This is given the first 64 KiB of a file."""
    read_runs: Callable[[Path], Iterator[ImportedRun]]
    read_runs_changed_since: Callable[[Path, datetime], Iterator[ImportedRun]] | None = None
    """A database has this, so that a watcher need not read all of its sessions after each change."""
    read_runs_from_files: Callable[[Sequence[Path]], Iterator[ImportedRun]] | None = None
    """A format has this if one session may lie in several files, which must then be read together."""
