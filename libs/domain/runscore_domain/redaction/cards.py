"""Recognises payment cards' numbers and security codes."""

import re
from collections import Counter

from runscore_domain.redaction.fields import WORD_START, Field, Name, Span

MASK = "[card]"
NAME_CUES = (
    "cv[vc]",
    "csc",
    "cryptogramme",
    "pr\u00fcfnummer",
    "security[ _-]?code",
    "card(?:[ _-]?(?:number|num|no))?",
    "cc[_-]?num",
)

_GAP = r"(?:\s?[-\u2010-\u2013]\s?|[\s.]{1,2})"
_NUMBER = rf"\d{{13,19}}|\d{{4}}(?:{_GAP}\d{{4}}){{2}}{_GAP}\d{{3,4}}|\d{{4}}{_GAP}\d{{6}}{_GAP}\d{{4,5}}"
# Candidates overlap, so that a year before a card's number does not hide it.
_CANDIDATE = re.compile(rf"(?=\d{{4}})(?:{WORD_START}|(?<=[Cc]ard))(?<!\d\.)(?=({_NUMBER})(?![0-9A-Za-z]))")
_MAY_HAVE_ONE = re.compile(r"\d{4}\D{0,3}\d{4}")
_ISSUED = re.compile(
    r"4\d{12}(\d{3}){0,2}|(5[0-8]|2[2-7]|35)\d{14}|3[47]\d{13}|3[0689]\d{12}(\d\d)?|6\d{15,18}"
)
_CARD_WORD_BEFORE = re.compile(r"(?:card|visa|amex|\bcc\b|\bpan\b)\D*$", re.IGNORECASE)
_NOT_A_DIGIT = re.compile(r"\D")
_AS_ZEROS = str.maketrans("123456789", "0" * 9)
_DOUBLED = str.maketrans("0123456789", "0246813579")
_FEWEST_LOOK_ALIKES = 3

_NAME_OF_A_CODE = re.compile(r"(?:cv[vc]|\bcsc|cryptogramme|pr\u00fcfnummer|security ?code)(?: code)?$")
_NAME_OF_A_NUMBER = re.compile(r"(?:card|\bcc) ?(?:number|num|no)$")
_CODE = re.compile(r"\d{3,4}(?![\w/-]|[.,]\d)")
_DIGITS_IN_GROUPS = re.compile(r"\d(?:[ .-]?\d){11,18}(?!\d)")


def _has_right_check_digit(digits: str) -> bool:
    return sum(map(int, digits[::-2] + digits[-2::-2].translate(_DOUBLED))) % 10 == 0


def mask_by_look(text: str) -> str:
    """A tenth of ordinary numbers have a right check digit, so among many others a card needs a word before it."""
    if not _MAY_HAVE_ONE.search(text):
        return text
    cards, surplus_of_others = [], Counter[str]()
    for found in _CANDIDATE.finditer(text):
        digits = _NOT_A_DIGIT.sub("", written := found[1])
        # Ids that come from one source also share their first digit, which columns of figures do not.
        layout = f"{written[0]} {len(written)}" if written == digits else written.translate(_AS_ZEROS)
        if _ISSUED.fullmatch(digits) and _has_right_check_digit(digits):
            cards.append((*found.span(1), layout))
        else:
            surplus_of_others[layout] += 1
    # Cards that stand in a row make three wrong candidates between each two of them.
    for _, _, layout in cards:
        surplus_of_others[layout] -= _FEWEST_LOOK_ALIKES
    kept, kept_to = [], 0
    for start, end, layout in cards:
        is_among_others = surplus_of_others[layout] >= 0
        if start >= kept_to and (
            not is_among_others or _CARD_WORD_BEFORE.search(text, max(0, start - 40), start)
        ):
            kept.append(text[kept_to:start])
            kept_to = end
    return MASK.join([*kept, text[kept_to:]])


def _value_pattern(name: Name) -> re.Pattern[str] | None:
    words = " ".join(name.words)
    return (
        _CODE
        if _NAME_OF_A_CODE.search(words)
        else _DIGITS_IN_GROUPS
        if _NAME_OF_A_NUMBER.search(words)
        else None
    )


def is_name_of_one(name: Name) -> bool:
    return _value_pattern(name) is not None


def find_in_field(field: Field) -> Span | None:
    """Under its name, a card's number is masked even if it was mistyped."""
    pattern = _value_pattern(field.name)
    found = pattern.match(field.text, field.start, field.end) if pattern else None
    return found.span() if found else None
