"""The folder that holds a local Runscore's data and secrets."""

import fcntl
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

from runscore_cli.failure import CommandError
from runscore_cli.private_files import write_private
from runscore_contracts.limits import MIB
from runscore_domain.errors import UnavailableError

# Postgres stops when it cannot make a 16 MiB file for its log of writes.
_LEAST_FREE_BYTES = 32 * MIB


def default_data_dir(name: str) -> Path:
    # Postgres refuses to run as root, and the account that it runs as should not need root's home.
    base = Path("/var/lib/runscore") if os.geteuid() == 0 else platformdirs.user_data_path("runscore")
    return base / name


@contextmanager
def locking_folder(folder: Path) -> Iterator[None]:
    """The kernel drops the lock with the process, so kill -9 leaves nothing to clean up."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = (folder / "lock").open("w")
    except OSError as error:
        raise CommandError(f"cannot use {folder}: {error.strerror}; choose another with --data-dir") from None
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            fix = "stop it, or choose another --data-dir"
            raise CommandError(f"another Runscore is using {folder}; {fix}") from None
        yield


def check_free_space(folder: Path) -> None:
    free = shutil.disk_usage(folder).free
    if free < _LEAST_FREE_BYTES:
        fix = "Free some space on it, or enlarge it; Runscore then goes on by itself."
        raise UnavailableError(f"the disk that holds {folder} is full ({free // MIB} MiB left)", fix)


def read_or_create_secret(path: Path) -> str:
    if not path.exists():
        write_private(path, secrets.token_hex(24) + "\n")
    return path.read_text().strip()
