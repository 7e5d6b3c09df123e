"""The kinds of text that Runscore recognises. Each pattern takes time in proportion to the text."""

import re
from collections.abc import Callable

# In text that quotes other text, a line break is a backslash and a letter.
_START = r"(?:(?<![0-9A-Za-z])|(?<=\\[nrt]))"

_EMAIL = re.compile(
    r"(?<![\w.+-])[\w.+-]++(?:'[\w.+-]{1,64}+)?(?:@|%40)(?:[\w-]{1,63}+\.){1,8}[A-Za-z]{2,24}"
)

_GAP = r"(?:\s?[-–]\s?|[\s.]{1,2})"  # noqa: RUF001
_CARD = re.compile(
    rf"(?=[2-6]){_START}(?<!\d\.)"
    rf"(?=(\d{{13,19}}|\d{{4}}(?:{_GAP}\d{{4}}){{3}}|\d{{4}}{_GAP}\d{{6}}{_GAP}\d{{4,5}})(?![0-9A-Za-z]))"
)
# Without its issuer's prefix and length, a tenth of all long numbers would pass for a card.
_ISSUED = re.compile(
    r"4\d{12}(\d{3}){0,2}|(5[0-8]|2[2-7]|35)\d{14}|3[47]\d{13}|3[0689]\d{12}(\d\d)?|6\d{15,18}"
)

_PHONE = re.compile(
    rf"(?=[\d+(]){_START}(?<!\d[-.:/])(?:"
    r"\+[1-9](?:[ \xa0.()-]{0,2}\d){7,14}"
    r"|(?:1[ .-])?(?:\([2-9]\d\d\) ?|[2-9]\d\d[ .-])\d{3}[ .-]\d{4}"
    r"|(?:\(0\d{1,4}\) ?|0[1-9]\d{0,3}[ /-])\d{3,4}[ -]?\d{3,4}"
    r"|0[1-9](?:[ .]\d\d){4}"
    r")(?![0-9A-Za-z]|[-.:]\d)"
)

_SECRET_NAME = (
    r"(?:password|passwd|secret|api[_-]?key|(?:access|auth|refresh|session|api)[_-]?token"
    r"|(?:secret|private|access)[_-]?key)"
)
NAMES_A_SECRET = re.compile(rf"(?:{_SECRET_NAME}|authorization|^token|cookie)$", re.IGNORECASE)
_KEY = re.compile(
    rf"{_START}(?:"
    r"(?:sk-|[sr]k_(?:live|test)_|gh[pousr]_|github_pat_|glpat-|xox[abeprs]-|xai-|AIza|ya29\.)[\w-]{16,}"
    r"|(?:hf|gsk|npm|rs|whsec)_[A-Za-z0-9+/=]{24,}"
    r"|A[KS]IA[A-Z0-9]{16}"
    r"|(?<![_-])eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*"
    r")|-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----[\w\s+/=\\]*(?:-----END [A-Z ]{0,20}PRIVATE KEY-----)?",
    re.ASCII,
)
_AFTER_ITS_NAME = re.compile(
    rf"""((?i:{_SECRET_NAME})\\?["']? ?[:=] ?\\?["']?)(?!\[secret\])[^\s"'\\&,;]{{4,}}"""
    r"|((?:Bearer|Basic) )(?=[A-Za-z]{0,64}[\d_=.-])[\w+/=.~-]{16,}"
    r"|(://[^\s:/@]{0,64}:)[^\s/@]{1,256}(?=@)"
)


def _mask_emails(text: str) -> str:
    return _EMAIL.sub("[email]", text) if "@" in text or "%40" in text else text


def _is_a_card(written: str) -> bool:
    digits = re.sub(r"\D", "", written)
    doubled = (sum(divmod(int(digit) * (1 + place % 2), 10)) for place, digit in enumerate(reversed(digits)))
    return bool(_ISSUED.fullmatch(digits)) and sum(doubled) % 10 == 0


def _mask_cards(text: str) -> str:
    """Candidates overlap, so that a year before a card's number does not hide it."""
    kept, end = [], 0
    for found in _CARD.finditer(text):
        if found.start() >= end and _is_a_card(found[1]):
            kept.append(text[end : found.start()])
            end = found.end(1)
    return "[card]".join([*kept, text[end:]])


def _mask_secrets(text: str) -> str:
    return _AFTER_ITS_NAME.sub(r"\1\2\3[secret]", _KEY.sub("[secret]", text))


# Secrets go first: a password in a URL looks like the start of an address.
KINDS: dict[str, Callable[[str], str]] = {
    "secret": _mask_secrets,
    "email": _mask_emails,
    "card": _mask_cards,
    "phone": lambda text: _PHONE.sub("[phone]", text),
}
