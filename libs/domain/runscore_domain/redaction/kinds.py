"""Lists the kinds of sensitive text that Runscore recognises. Each takes time in proportion to the text."""

import re
from collections.abc import Callable
from typing import NamedTuple

from runscore_domain.redaction import cards, phones, secrets
from runscore_domain.redaction.fields import Field, Name, Span

# Scripts that put no spaces between words are left out, or the words before an address would go with it.
_LETTER = r"[0-9A-Za-z_\u00c0-\u052f.+-]"
_EMAIL = re.compile(
    # The user of a host, as in `ssh://git@host` or `git@host:repo.git`, is no address.
    rf"(?<!{_LETTER})(?<!://){_LETTER}++(?:'{_LETTER}{{1,64}}+)?(?:@|%40|&#64;)(?:[\w-]{{1,63}}+\.){{1,8}}"
    r"(?!(?:png|jpe?g|gif|svg|webp|service|socket|timer)\b)[A-Za-z]{2,24}+(?!:[\w~.-]{0,64}(?:/|\.git\b)|\.[A-Za-z]{2,24}:)"
)


def _mask_emails(text: str) -> str:
    return _EMAIL.sub("[email]", text) if "@" in text or "%40" in text or "&#64;" in text else text


class NamedValues(NamedTuple):
    """Says how a kind is recognised by the name that it stands under."""

    cues: tuple[str, ...]
    """Each of the kind's names, in lower case, has a match of one of these patterns."""
    is_name_of_one: Callable[[Name], bool]
    find_in_field: Callable[[Field], Span | None]
    mask: str


class SensitiveKind(NamedTuple):
    mask_by_look: Callable[[str], str]
    named: NamedValues | None = None


# Secrets are masked first, because a password in a URL looks like the start of an email address.
KINDS = {
    "secret": SensitiveKind(
        secrets.mask_by_look,
        NamedValues(secrets.NAME_CUES, secrets.is_name_of_one, secrets.find_in_field, secrets.MASK),
    ),
    "email": SensitiveKind(_mask_emails),
    "card": SensitiveKind(
        cards.mask_by_look,
        NamedValues(cards.NAME_CUES, cards.is_name_of_one, cards.find_in_field, cards.MASK),
    ),
    "phone": SensitiveKind(
        phones.mask_by_look,
        NamedValues(phones.NAME_CUES, phones.is_name_of_one, phones.find_in_field, phones.MASK),
    ),
}

ANY_MASK = r"\[(?:email|card|phone|secret|redacted)\]"
"""Values that differed look alike once they are masked. Python and Postgres both read this pattern."""
