"""Finds a phrase as people quote it, in text or in JSON.

A payload is stored as sent, where `é` may stand as itself or as `\\u00e9`, and JSON within a JSON string doubles the
backslash. Listing each character's cases and escapes finds all of them, needs no second copy of the payloads, and does
not lean on the database's locale. Postgres and Python read these patterns alike.
"""

import json
import re
import string
from functools import lru_cache

# A long phrase is matched in pieces, because Postgres compiles a long pattern slowly or refuses it.
_PIECE_CHARACTERS = 120
# These letters have a further case form, which `lower` and `upper` do not reach.
_OTHER_CASES = {"σ": "ς", "i": "İ", "ß": "ẞ"}  # noqa: RUF001
_ALIKE = ("'\u2018\u2019", '"\u201c\u201d')
_NOT_IN_AN_ESCAPE = r"(?<![^\\]\\)(?<!\\u[0-9a-fA-F]{0,3})"
_SPACING = "(?:[ \t\r\n\u00a0]|\\\\+(?:[nrt]|u00[aA]0))+"


def trimmed_phrase(words: str) -> str:
    """Returns the phrase without the spaces and the quotation marks around it."""
    phrase = " ".join(words.split())
    for marks in _ALIKE:
        is_quoted = len(phrase) > 2 and phrase[0] in marks and phrase[-1] in marks
        if is_quoted and not (marks[0] == '"' and any(mark in phrase[1:-1] for mark in marks)):
            return phrase[1:-1].strip() or phrase
    return phrase or words


def phrase_regexes(words: str) -> list[str]:
    """A text that holds the phrase matches every one of the returned patterns."""
    phrase, step = trimmed_phrase(words), _PIECE_CHARACTERS * 3 // 4
    starts = range(0, max(len(phrase) - _PIECE_CHARACTERS + step, 1), step)
    return [_phrase_regex(phrase[start : start + _PIECE_CHARACTERS]) for start in starts]


def phrase_regexes_for_json(words: str) -> list[str]:
    """Also requires that a match does not begin within an escape, so that `6587` is not found in `\\u6587`."""
    patterns, first = phrase_regexes(words), trimmed_phrase(words)[:1]
    if first in string.hexdigits or first in "unrtUNRT":
        # This pattern goes last, because it is slow.
        patterns.append(_NOT_IN_AN_ESCAPE + patterns[0])
    return patterns


def compile_phrase_regex(words: str) -> re.Pattern[str] | None:
    return re.compile(_phrase_regex(trimmed_phrase(words))) if words.strip() else None


def _phrase_regex(phrase: str) -> str:
    return "".join(map(_character_regex, phrase))


@lru_cache(maxsize=4096)
def _character_regex(character: str) -> str:
    if character == " ":
        return _SPACING
    related = {character, character.lower(), character.upper(), character.upper().lower()}
    related |= {_OTHER_CASES.get(case, case) for case in related}
    related.update(*(marks for marks in _ALIKE if character in marks))
    cases = sorted(case for case in related if len(case) == 1)
    spellings = [re.escape(case) for case in cases if case >= " "]
    if not (character.isascii() and character.isalnum()):
        spellings += map(_unicode_escape_regex, cases)
        short_escapes = (json.dumps(case)[-2] for case in cases if case in '"\\/\b\f\n\r\t')
        spellings += [_BACKSLASHES + re.escape(letter) for letter in short_escapes]
    return f"(?:{'|'.join(spellings)})"


_BACKSLASHES = r"(?:\\|\\\\|\\\\\\)"


def _unicode_escape_regex(character: str) -> str:
    units = character.encode("utf-16-be").hex(" ", 2).split()
    in_any_case = ("".join(f"[{digit}{digit.upper()}]" for digit in unit) for unit in units)
    return "".join(f"{_BACKSLASHES}u{unit}" for unit in in_any_case)
