"""How client commands find a local Runscore: each one keeps a locked file in the user's state folder."""

import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import platformdirs

from runscore_cli.local.data_dir import write_private


class LocalRunscore(NamedTuple):
    command: str
    url: str
    key: str


def _folder() -> Path:
    return platformdirs.user_state_path("runscore") / "running"


@contextmanager
def announcing(local: LocalRunscore) -> Iterator[None]:
    path = _folder() / f"{os.getpid()}.json"
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_private(path, json.dumps(local._asdict()))
    except OSError:
        # A service account may have no home; its clients then need RUNSCORE_URL and RUNSCORE_KEY.
        yield
        return
    with path.open() as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        try:
            yield
        finally:
            path.unlink(missing_ok=True)


def running_here() -> list[LocalRunscore]:
    """A file that can be locked is a dead process's, whose port may by now be a stranger's."""
    found = []
    for path in sorted(_folder().glob("*.json")):
        with suppress(FileNotFoundError), path.open() as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                found.append(LocalRunscore(**json.load(file)))
    return found
