"""`runscore send --watch`: follows spool folders."""

import signal
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from runscore.api import Api
from runscore_cli.display import report
from runscore_cli.failure import CommandError, Exit
from runscore_cli.files.event_files import list_files
from runscore_cli.files.looking import look_until_stopped
from runscore_cli.files.sender import Sender

_LOOK_EVERY_SECS = 0.5


class _FileVersion(NamedTuple):
    size: int
    modified_ns: int


def _read_version(path: Path) -> _FileVersion | None:
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return _FileVersion(status.st_size, status.st_mtime_ns)


def _ends_a_line(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        file.seek(-1, 2)
        return file.read() in b"\n}"
    return True


class Watcher:
    """A file is finished once it is named `*.jsonl`, has not changed since the last look, and ends a line.

    One that changes later is sent again whole, which stores only what is new.
    """

    def __init__(self, sender: Sender, folders: list[Path], *, delete: bool) -> None:
        self._sender = sender
        self._folders = folders
        self._delete = delete
        self._last_look: dict[Path, _FileVersion] = {}
        self._sent: dict[Path, _FileVersion] = {}

    def look(self) -> None:
        paths = [path for folder in self._folders for path in list_files(folder, (".jsonl",))]
        found = {path: version for path in paths if (version := _read_version(path))}
        before, self._last_look = self._last_look, found
        self._sent = {path: version for path, version in self._sent.items() if found.get(path) == version}
        for path, version in found.items():
            if path not in self._sent and before.get(path) == version and self._is_finished(path, version):
                stored = self._sender.send_file(path)
                self._sent[path] = version
                if stored and self._delete and _read_version(path) == version:
                    self._sender.delete(path)

    def _is_finished(self, path: Path, version: _FileVersion) -> bool:
        # A writer that crashed leaves half a line for good, and the lines before it still count.
        abandoned = time.time_ns() - version.modified_ns > 60 * 10**9
        return abandoned or (version.size > 0 and (path.suffix == ".gz" or _ends_a_line(path)))


def watch_folders(folders: list[Path], *, delete: bool) -> None:
    for folder in folders:
        if folder == Path("-") or folder.is_file():
            raise CommandError(f"--watch takes folders, and {folder} is not one", Exit.USAGE)
        if not folder.exists():
            report(f"{folder} does not exist yet; waiting for it")
    sender = Sender(Api())
    watcher = Watcher(sender, folders, delete=delete)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    report("Watching. Stop with Ctrl-C.")
    look_until_stopped(watcher.look, lambda: _LOOK_EVERY_SECS)
    sender.conclude()
