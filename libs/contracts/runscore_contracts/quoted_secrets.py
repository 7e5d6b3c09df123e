"""Takes a secret out of what another server has said, which may quote the request's headers."""

import re
from functools import lru_cache


def without_secret(text: str, secret: str) -> str:
    return _pattern_for_quoted_secret(secret).sub("[token]", text)


@lru_cache(maxsize=64)
def _pattern_for_quoted_secret(secret: str) -> re.Pattern[str]:
    """The pattern also matches the secret's punctuation as a URL, JSON or HTML would escape it."""

    def pattern_for_character(character: str) -> str:
        if character.isalnum():
            return character
        code = ord(character)
        escapes = (
            rf"%(?:25)?{code:02x}|\\{{1,4}}u{code:04x}|&#x0*{code:x};|&#0*{code};|&(?:amp|quot|lt|gt|apos);"
        )
        return rf"(?i:{escapes}|\\{{0,3}}{re.escape(character)})"

    return re.compile("".join(map(pattern_for_character, secret)))
