"""Expected failures: one line on standard error, and an exit code that tells their kinds apart."""

from enum import IntEnum


class Exit(IntEnum):
    FAILED = 1
    USAGE = 2
    NETWORK = 3
    AUTH = 4
    NOT_FOUND = 5


class CommandError(Exception):
    def __init__(self, message: str, code: Exit = Exit.FAILED) -> None:
        super().__init__(message)
        self.code = code
