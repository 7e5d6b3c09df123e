"""Lets clients find a local Runscore, by a locked file in the user's state folder."""

import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager

from runscore.api.state_files import LocalRunscore, local_runscores_folder
from runscore_cli.private_files import write_private


@contextmanager
def announcing_to_clients(local: LocalRunscore) -> Iterator[None]:
    path = local_runscores_folder() / f"{os.getpid()}.json"
    try:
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
