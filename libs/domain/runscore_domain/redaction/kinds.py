"""Defines the kinds of sensitive text that Runscore recognises. Each pattern takes time in proportion to the text."""

import re
from collections.abc import Callable
from typing import NamedTuple

from runscore_domain.redaction import secrets
from runscore_domain.redaction.secrets import START

# Scripts that put no spaces between words are left out, or the words before an address would go with it.
_LETTER = r"[0-9A-Za-z_\u00c0-\u052f.+-]"
_EMAIL = re.compile(
    rf"(?<!{_LETTER}){_LETTER}++(?:'{_LETTER}{{1,64}}+)?(?:@|%40)(?:[\w-]{{1,63}}+\.){{1,8}}"
    r"(?!(?:png|jpe?g|gif|svg|webp)\b)[A-Za-z]{2,24}"
)

_GAP = r"(?:\s?[-\u2010-\u2013]\s?|[\s.]{1,2})"
_CARD = re.compile(
    rf"(?=[2-6])(?:{START}|(?<=[Cc]ard))(?<!\d\.)(?=(\d{{13,19}}|\d{{4}}(?:{_GAP}\d{{4}}){{2}}{_GAP}\d{{3,4}}"
    rf"|\d{{4}}{_GAP}\d{{6}}{_GAP}\d{{4,5}})(?![0-9A-Za-z]))"
)
# Without its issuer's prefix and length, a tenth of all long numbers would pass for a card.
_ISSUED = re.compile(
    r"4\d{12}(\d{3}){0,2}|(5[0-8]|2[2-7]|35)\d{14}|3[47]\d{13}|3[0689]\d{12}(\d\d)?|6\d{15,18}"
)

_PARTS = r"[ .\xa0\u2010-\u2013-]"
_PHONE = re.compile(
    rf"(?=[\d+(%]){START}(?<!\d[-.:])(?<![0-9a-f]{{4}}-)(?:"
    # A number with a sign and decimals is an amount or a coordinate.
    rf"(?:\+|%2B|00(?=\d{{1,3}} ))(?![\d ]{{1,20}}\.\d+(?![\d.]\d|\d))[1-9](?:(?:{_PARTS}|[()]){{0,2}}\d){{7,14}}"
    rf"|(?:1{_PARTS})?(?:\([2-9]\d\d\) ?|[2-9]\d\d{_PARTS})[2-9]\d\d{_PARTS}\d{{4}}"
    r"|(?:\(0\d{1,4}\) ?|0[1-9]\d{0,3}[ /-])\d{3,4}[ -]?\d{3,4}"
    r"|0[1-9](?:[ .]\d\d){4}"
    r")(?:x\d{1,5})?(?![0-9A-Za-z]|[-.:]\d|-[0-9a-f]{4})"
)
_HAS_DIGITS = re.compile(r"\d\d.{0,2}\d\d")


def _mask_emails(text: str) -> str:
    return _EMAIL.sub("[email]", text) if "@" in text or "%40" in text else text


def _mask_phones(text: str) -> str:
    return _PHONE.sub("[phone]", text) if _HAS_DIGITS.search(text) else text


def _is_card_number(written: str) -> bool:
    digits = re.sub(r"\D", "", written)
    doubled = (sum(divmod(int(digit) * (1 + place % 2), 10)) for place, digit in enumerate(reversed(digits)))
    return bool(_ISSUED.fullmatch(digits)) and sum(doubled) % 10 == 0


def _mask_cards(text: str) -> str:
    """Candidates overlap, so that a year before a card's number does not hide it."""
    kept, end = [], 0
    for found in _CARD.finditer(text) if _HAS_DIGITS.search(text) else ():
        if found.start() >= end and _is_card_number(found[1]):
            kept.append(text[end : found.start()])
            end = found.end(1)
    return "[card]".join([*kept, text[end:]])


class SensitiveKind(NamedTuple):
    mask: Callable[[str], str]
    named: re.Pattern[str] | None = None
    """A field whose name matches this pattern holds the kind, whatever its value looks like."""


# Secrets are masked first, because a password in a URL looks like the start of an email address.
KINDS = {
    "secret": SensitiveKind(secrets.mask_secrets, secrets.SECRET_FIELD_NAME),
    "email": SensitiveKind(_mask_emails),
    "card": SensitiveKind(_mask_cards, re.compile(r"(?i)(?:cv[vc]2?|card[_-]?(?:number|no))$")),
    "phone": SensitiveKind(
        _mask_phones, re.compile(r"(?i)(?:^|[_.-]|tele|cell)(?:phone|mobile)(?:[_-]?(?:number|no))?$")
    ),
}
