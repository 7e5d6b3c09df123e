"""Keeps a watcher looking at its files until the command is stopped."""

import time
from collections.abc import Callable
from contextlib import suppress

from runscore.api import ApiUnavailableError
from runscore_cli.display import report


def look_until_stopped(look: Callable[[], object], pause_secs: Callable[[], float]) -> None:
    """An interrupt ends it. A server that does not answer is tried again at the next look."""
    with suppress(KeyboardInterrupt):
        while True:
            try:
                look()
            except ApiUnavailableError as error:
                report(f"{error}; trying again")
            time.sleep(pause_secs())
