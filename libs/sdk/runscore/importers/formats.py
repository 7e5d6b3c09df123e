"""Says what a format's reader gives."""

from collections.abc import Callable, Iterator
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


class Format(NamedTuple):
    name: str
    is_start_of_one: Callable[[bytes], bool]
    """This is given the first 64 KiB of a file."""
    read_runs: Callable[[Path], Iterator[ImportedRun]]
