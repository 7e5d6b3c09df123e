"""What `runscore login` and `runscore up` leave in the user's state folder, for clients to find."""

import json
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import platformdirs


class SavedSignIn(NamedTuple):
    url: str
    token: str
    org: str


class LocalRunscore(NamedTuple):
    command: str
    url: str
    key: str


def sign_in_file() -> Path:
    return platformdirs.user_state_path("runscore") / "login.json"


def load_sign_in() -> SavedSignIn | None:
    with suppress(FileNotFoundError):
        return SavedSignIn(**json.loads(sign_in_file().read_bytes()))
    return None


def local_runscores_folder() -> Path:
    """Each Runscore that runs on this machine keeps a locked file here."""
    return platformdirs.user_state_path("runscore") / "running"


def find_local_runscores() -> list[LocalRunscore]:
    """Leaves out a file that can be locked: its process is dead, and its port may by now be a stranger's."""
    found = []
    for path in sorted(local_runscores_folder().glob("*.json")):
        import fcntl  # Windows lacks this module, and never has such a file.

        with suppress(FileNotFoundError), path.open() as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                found.append(LocalRunscore(**json.load(file)))
    return found
