"""Describes a handler's exception for the log, without the transcript or the token."""

import traceback

from runscore_contracts.quoted_secrets import without_secret

_MAX_MESSAGE_CHARACTERS = 400
_QUOTE_CHARACTERS = 10


def redacted_traceback(error: BaseException, private: object, token: str | None) -> str:
    """Returns the traceback and the message. Any stretch of the message that is also in `private` is starred out."""
    message = str(error)
    if token:
        message = without_secret(message, token)
    frames = "".join(traceback.format_tb(error.__traceback__))
    message = _with_private_text_starred(message[:_MAX_MESSAGE_CHARACTERS], repr(private))
    return f"{frames}{type(error).__name__}: {message}"


def _with_private_text_starred(message: str, private: str) -> str:
    shown = list(message)
    for start in range(len(message) - _QUOTE_CHARACTERS + 1):
        stretch = message[start : start + _QUOTE_CHARACTERS]
        if stretch in private or repr(stretch)[1:-1] in private:
            shown[start : start + _QUOTE_CHARACTERS] = "*" * _QUOTE_CHARACTERS
    return "".join(shown)
