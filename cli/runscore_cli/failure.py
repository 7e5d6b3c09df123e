"""Expected failures: one line on standard error, and an exit code that tells their kinds apart."""

from enum import IntEnum
from importlib.util import find_spec


class Exit(IntEnum):
    FAILED = 1
    USAGE = 2
    NETWORK = 3
    AUTH = 4
    NOT_FOUND = 5
    CANNOT_TELL = 6


class CommandError(Exception):
    def __init__(self, message: str, code: Exit = Exit.FAILED) -> None:
        super().__init__(message)
        self.code = code


def is_server_installed() -> bool:
    """The light package, `runscore-sdk`, has the commands but not the server."""
    return find_spec("runscore_runtime") is not None


def as_command_error(error: Exception) -> CommandError | None:
    """Returns None for an error that nobody expects, which is a bug."""
    if isinstance(error, ModuleNotFoundError) and not is_server_installed():
        fix = "install `runscore` in place of `runscore-sdk` (in a clone, `pip install .`)"
        return CommandError(f"this command needs the server's package; {fix}", Exit.USAGE)
    from runscore import api

    codes: dict[type, Exit] = {
        api.ApiError: Exit.FAILED,
        api.ApiUsageError: Exit.USAGE,
        api.ApiUnavailableError: Exit.NETWORK,
        api.ApiAccessError: Exit.AUTH,
        api.ApiNotFoundError: Exit.NOT_FOUND,
    }
    if type(error) in codes:
        return CommandError(str(error), codes[type(error)])
    return error if isinstance(error, CommandError) else None


def printable(text: str) -> str:
    """Replaces control characters, because stored text may hold escape sequences that a terminal would obey."""
    return "".join(
        char if char.isprintable() or char == "\u200d" else " " if char.isspace() else "\ufffd"
        for char in text
    )
