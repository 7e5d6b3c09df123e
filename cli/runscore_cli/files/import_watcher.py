"""`runscore import --watch`: reads each file again when it has changed, and sends what is new in it."""

import signal
import time
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from runscore.api import Api
from runscore.importers.transcripts.json_files import SETTLED_AFTER_SECS
from runscore_cli.display import report
from runscore_cli.files.importer import FileToImport, Importer, list_candidates
from runscore_cli.files.looking import look_until_stopped
from runscore_cli.files.uploader import RunUploader

_LOOK_EVERY_SECS = 0.5
_PAUSES_FOR_EACH_LISTING = 10
_LONGEST_WAIT_FOR_QUIET_SECS = 5


class _FileState(NamedTuple):
    sizes_and_times: tuple[tuple[int, int], ...]
    has_settled: bool
    """A reader gives a file's last reply at the latest once this is true."""


def _read_state(path: Path) -> _FileState | None:
    """SQLite writes to a log beside its database."""
    log = path.with_name(f"{path.name}-wal")
    try:
        found = [one.stat() for one in ((path, log) if path.suffix == ".db" and log.exists() else (path,))]
    except OSError:
        return None
    has_settled = time.time() - max(status.st_mtime for status in found) > SETTLED_AFTER_SECS
    return _FileState(tuple((status.st_size, status.st_mtime_ns) for status in found), has_settled)


class ImportWatcher:
    def __init__(self, paths: list[Path], uploader: RunUploader) -> None:
        self._paths = paths
        self._uploader = uploader
        self._importer = Importer(uploader)
        self._has_imported_start = False
        self._last_look: dict[Path, _FileState] = {}
        self._imported: dict[Path, tuple[_FileState, datetime]] = {}
        self._changed_at: dict[Path, float] = {}
        self._files: dict[Path, FileToImport] = {}
        self.listing_secs = 0.0

    def look(self) -> None:
        """Imports everything at the first look that reaches the server. What later looks find is live."""
        began, now = time.monotonic(), datetime.now(UTC)
        states = {path: state for path in list_candidates(self._paths) if (state := _read_state(path))}
        self.listing_secs = time.monotonic() - began
        before, self._last_look = self._last_look, states
        due = [path for path, state in states.items() if self._is_due(path, state, before.get(path))]
        changed = self._importer.recognise(due)
        self._files |= {file.path: file for file in changed}
        self._uploader.discard_unsent()
        self._importer.import_files(self._with_companions(changed))
        for path in due:
            self._imported[path] = states[path], now
            self._changed_at.pop(path, None)
        if not self._has_imported_start:
            self._importer.print_summary()
            self._has_imported_start, self._uploader.is_history = True, False
            report("Watching. Stop with Ctrl-C.")

    def _is_due(self, path: Path, state: _FileState, at_last_look: _FileState | None) -> bool:
        """A file is read once it has paused, so that it is seldom caught in the middle of a write."""
        if not self._has_imported_start:
            return True
        if path in self._imported and self._imported[path][0] == state:
            return False
        waited_secs = time.monotonic() - self._changed_at.setdefault(path, time.monotonic())
        return state == at_last_look or waited_secs > _LONGEST_WAIT_FOR_QUIET_SECS

    def _with_companions(self, changed: list[FileToImport]) -> list[FileToImport]:
        """Adds the unchanged files of each format whose files must be read together."""
        formats = {file.format for file in changed if file.format.read_runs_from_files}
        companions = [
            one for one in self._files.values() if one.format in formats and one.path in self._last_look
        ]
        return [
            file._replace(changed_since=self._imported[file.path][1]) if file.path in self._imported else file
            for file in dict.fromkeys([*changed, *companions])
        ]


def watch_and_import(paths: list[Path], *, is_start_history: bool) -> None:
    for path in paths:
        if not path.exists():
            report(f"{path} does not exist yet; waiting for it")
    watcher = ImportWatcher(paths, RunUploader(Api(), is_history=is_start_history, sends_each_once=True))
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Listing a large folder must not keep a processor busy.
    look_until_stopped(
        watcher.look, lambda: max(_LOOK_EVERY_SECS, watcher.listing_secs * _PAUSES_FOR_EACH_LISTING)
    )
