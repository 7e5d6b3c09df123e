"""Reads other programs' files for `runscore import`, hands their runs to the uploader, and counts them."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from runscore.importers.formats import Format, ImportedRun, UnreadableFileError
from runscore.importers.recognising import OwnFormatError, find_format
from runscore_cli.display import print_table, report
from runscore_cli.files.event_files import IMPORTED_SUFFIXES, READ_ERRORS, list_files
from runscore_cli.files.uploader import RunSource, RunUploader

_MOST_NAMED = 3


class FileToImport(NamedTuple):
    path: Path
    format: Format
    size: int
    modified_at: datetime
    changed_since: datetime | None = None
    """What the file held before this time has been imported already."""


@dataclass
class _Found:
    """Counts what the files of one format hold."""

    files: set[Path] = field(default_factory=set)
    sessions: set[str] = field(default_factory=set)
    events: int = 0
    spans: int = 0
    results: int = 0
    labels: int = 0

    def add(self, run: ImportedRun) -> None:
        if run.events or run.resource_spans:
            self.sessions.add(run.session_id)
        self.events += len(run.events)
        self.spans += sum(
            len(scope["spans"]) for trace in run.resource_spans for scope in trace["scopeSpans"]
        )
        self.results += len(run.results)
        self.labels += len(run.labels)


def list_candidates(paths: Iterable[Path]) -> list[Path]:
    """A sub-agent's file lies deeper than its parent's, and comes after it."""
    files: list[Path] = []
    for path in paths:
        inside = list_files(path, IMPORTED_SUFFIXES) if path.is_dir() else [path]
        files += sorted(inside, key=lambda file: len(file.parts))
    return list(dict.fromkeys(files))


class Importer:
    """Without an uploader, it only reads and counts."""

    def __init__(self, uploader: RunUploader | None) -> None:
        self.being_written: set[Path] = set()
        self._uploader = uploader
        self._found = defaultdict[str, _Found](_Found)
        self._passed_over: list[Path] = []
        self._problems: set[str] = set()
        self._repeats: set[tuple[str, str]] = set()

    @property
    def faults(self) -> int:
        return len(self._problems) + (self._uploader.refused if self._uploader else 0)

    def recognise(self, paths: Iterable[Path], named: Collection[Path] = ()) -> list[FileToImport]:
        """A folder may hold anything, so a file of no known format is a fault only if the user has named it."""
        files = []
        for path in paths:
            try:
                if not path.is_file():
                    raise UnreadableFileError("it is not a regular file; save its content to one")
                status = path.stat()
                if found := find_format(path):
                    modified_at = datetime.fromtimestamp(int(status.st_mtime), UTC)
                    files.append(FileToImport(path, found, status.st_size, modified_at))
                elif path in named:
                    raise UnreadableFileError(
                        "it is in no format that can be imported; see `runscore import -h`"
                    )
                else:
                    self._passed_over.append(path)
            except OwnFormatError as error:
                if path in named:
                    self._report_unreadable(path, error)
                else:
                    report(f"{path}: passed over: {error}")
            except (UnreadableFileError, *READ_ERRORS) as error:
                self._report_unreadable(path, error)
        return files

    def import_files(
        self, files: list[FileToImport], on_progress: Callable[[int], None] = lambda _: None
    ) -> None:
        """`on_progress` gets about how many of the files' bytes are done."""
        done = 0
        for group in _groups_read_together(files):
            first, size, sent = group[0], sum(file.size for file in group), 0
            source = str(first.path) if len(group) == 1 else f"{len(group):,} files of {first.format.name}"
            found = self._found[first.format.name]
            found.files.update(file.path for file in group)
            self.being_written.discard(first.path)
            for run in self._readable_runs(group, source):
                if self._is_in_another_format(run, found, source):
                    continue
                found.add(run)
                if run.is_being_written:
                    self.being_written.add(first.path)
                if self._uploader:
                    sent += self._uploader.add(run, RunSource(source, first.format.name, first.modified_at))
                on_progress(done + min(sent, size))
            on_progress(done := done + size)
        if self._uploader:
            self._uploader.flush()

    def print_summary(self) -> None:
        headings = "format", "files", "sessions", "events", "spans", "results", "labels"
        counts = {
            name: (len(one.files), len(one.sessions), one.events, one.spans, one.results, one.labels)
            for name, one in self._found.items()
        }
        print_table(headings, ([name, *(f"{count:,}" for count in row)] for name, row in counts.items()))
        if self._passed_over:
            report(f"Passed over {_list_briefly(self._passed_over)}, of no known format.")
        if self.being_written:
            waiting = _list_briefly(sorted(self.being_written))
            report(f"The last reply may not be whole yet in {waiting}. A later import adds it.")
        sessions = {session_id for one in self._found.values() for session_id in one.sessions}
        if not self._uploader:
            print(f"Found {_counted(len(sessions), 'session')}. Nothing was sent.")
            return
        skipped = self._uploader.skipped_sessions
        stored = f"Imported {_counted(len(sessions - skipped - self._uploader.refused_sessions), 'session')}"
        stored += " as history" if self._uploader.is_history else " as live, so that what is new is scored"
        print(
            f"{stored}, and skipped {len(skipped):,} that came another way." if skipped else f"{stored}.",
            flush=True,
        )

    def _is_in_another_format(self, run: ImportedRun, own: _Found, source: str) -> bool:
        """A folder may hold one run twice, as a Harbor job holds a trajectory and the agent's own transcript."""
        for name, found in self._found.items():
            if found is not own and run.session_id in found.sessions:
                if (source, run.session_id) not in self._repeats:
                    self._repeats.add((source, run.session_id))
                    report(
                        f"{source}: skipped the session {run.session_id}, which was read from {name} already"
                    )
                return True
        return False

    def _readable_runs(self, group: list[FileToImport], source: str) -> Iterator[ImportedRun]:
        try:
            for run in _read_runs(group):
                for problem in run.problems:
                    self._report(f"{source}: {problem}")
                yield run
        except (UnreadableFileError, *READ_ERRORS) as error:
            self._report_unreadable(source, error)

    def _report_unreadable(self, source: Path | str, error: Exception) -> None:
        self._report(f"{source}: {getattr(error, 'strerror', None) or error}")

    def _report(self, problem: str) -> None:
        """A watcher meets a problem again each time that its file grows."""
        if problem not in self._problems:
            self._problems.add(problem)
            report(problem)


def _groups_read_together(files: list[FileToImport]) -> list[list[FileToImport]]:
    groups = defaultdict[object, list[FileToImport]](list)
    for file in files:
        groups[file.format.name if file.format.read_runs_from_files else file.path].append(file)
    return list(groups.values())


def _read_runs(group: list[FileToImport]) -> Iterator[ImportedRun]:
    path, its_format, _, _, changed_since = group[0]
    if its_format.read_runs_from_files:
        return its_format.read_runs_from_files([file.path for file in group])
    if changed_since and its_format.read_runs_changed_since:
        return its_format.read_runs_changed_since(path, changed_since)
    return its_format.read_runs(path)


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _list_briefly(paths: list[Path]) -> str:
    named = ", ".join(map(str, paths[:_MOST_NAMED]))
    return f"{named} and {_counted(len(paths) - _MOST_NAMED, 'other file')}" if paths[_MOST_NAMED:] else named
