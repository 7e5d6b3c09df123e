"""The sign-in that `runscore login` keeps, in a file that only its user can read."""

import json
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import platformdirs

from runscore_cli.local.data_dir import write_private


class SavedSignIn(NamedTuple):
    url: str
    token: str
    org: str


def _path() -> Path:
    return platformdirs.user_state_path("runscore") / "login.json"


def load() -> SavedSignIn | None:
    with suppress(FileNotFoundError):
        return SavedSignIn(**json.loads(_path().read_bytes()))
    return None


def save(signed_in: SavedSignIn) -> None:
    _path().parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    write_private(_path(), json.dumps(signed_in._asdict()))


def forget() -> None:
    _path().unlink(missing_ok=True)
