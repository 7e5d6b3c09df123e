"""Expected failures: one line on standard error, and an exit code that tells their kinds apart."""

from enum import IntEnum

from runscore_domain.errors import RunscoreError


class Exit(IntEnum):
    FAILED = 1
    USAGE = 2
    NETWORK = 3
    AUTH = 4
    NOT_FOUND = 5
    CANNOT_TELL = 6


class CommandError(RunscoreError):
    def __init__(self, message: str, code: Exit = Exit.FAILED) -> None:
        super().__init__(message)
        self.code = code


def printable(text: str) -> str:
    """Stored text may hold escape sequences, which a terminal would obey."""
    return "".join(
        char if char.isprintable() or char == "\u200d" else " " if char.isspace() else "\ufffd"
        for char in text
    )
