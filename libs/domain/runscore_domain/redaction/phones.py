"""Recognises phone numbers. Digits that could as well be an amount or an id need a word that says what they are."""

import re
from functools import lru_cache

import phonenumbers

from runscore_domain.redaction.fields import WORD_START, Field, Name, Span

MASK = "[phone]"
_NOUNS = (
    *(
        "phone",
        "mobil",
        "cell",
        "fax",
        "whatsapp",
        "msisdn",
        "landline",
        "hotline",
        "telefon",
        "tel\u00e9fono",
    ),
    *("t\u00e9l\u00e9phone", "m\u00f3vil", "celular", "handy", "contact[ _-]?n(?:umber|o)", "my number"),
)
_VERBS = ("call", "text", "ring", "dial", "reach", "sms", "contact")
NAME_CUES = (*_NOUNS, "tel(?![a-z])", "mob(?![a-z])", *_VERBS)

_NAME = re.compile(
    r"(?:phone|whatsapp|msisdn|landline|hotline|telefon\w*|tel\u00e9fono|m\u00f3vil|celular"
    r"|\b(?:mobile?|mob|cell|fax|handy|tel|contact(?= n)|my(?= number)))s?"
    r"(?: ?(?:number|num|no|nr|e|home|work|office)s?)?$"
)
_GAP = r"[ .\xa0\u202f\u2010-\u2013-]"
_DASH = r"[\u2010-\u2013-]"
_END = r"(?:x\d{1,5})?(?![0-9A-Za-z]|[-.:,]\d|-[0-9a-f]{4})"
# A number with a sign and decimals is an amount or a coordinate.
_INTERNATIONAL = (
    rf"(?:\+|%2B|(?<=wa\.me/)|00(?=[1-9]\d{{0,2}}{_GAP}))(?![\d ]{{1,20}}\.\d++(?!\.\d))"
    rf"(?P<international>[1-9](?:(?:{_GAP}|[()/]){{0,3}}\d){{7,16}})"
)
# A real number's second group does not begin with 0 or 1, but made-up ones after 555 do.
_NORTH_AMERICAN = (
    rf"(?:1{_GAP})?(?:\([2-9]\d\d\) ?\d{{3}}{_GAP}"
    rf"|(?:555|[2-9]\d\d(?=.[2-9]))(?:{_GAP}\d{{3}}{_DASH}|\.\d{{3}}\.))\d{{4}}"
)
# Within a longer row of figures, as in an IBAN, a 0 begins no number. Nor does it in a parcel's or an order's.
_NATIONAL = (
    rf"(?<!\d\d )(?<!\d/)(?<!racking )(?<!rder )(?<!nvoice )"
    rf"(?P<national>(?:\(0\d{{1,4}}\) ?|0[1-9]\d{{0,4}}(?: ?[/-] ?|{_GAP}))"
    rf"\d{{2,8}}(?:{_GAP}\d{{2,5}}){{0,4}})"
)
_BY_LOOK = re.compile(
    rf"(?=[\d+(%]){WORD_START}(?<!\d[-.:])(?<![0-9a-f]{{4}}-)"
    rf"(?:{_INTERNATIONAL}|{_NORTH_AMERICAN}|{_NATIONAL}){_END}"
)
_PHONE_WORD = (
    r"(?:[Pp]hone|(?:call|reach) (?:you|me|us)|WhatsApp|[Ll]l[a\u00e1]ma(?:me|nos|r)|[Cc]hiama\w*|[Ll]igue)\b"
    # These are the Chinese and Russian words.
    r"|手机|电话|電話|елефон|ой номер|звон"
)
_AFTER_A_PHONE_WORD = re.compile(
    rf"((?:{_PHONE_WORD})[^\d(]{{0,60}}?)(?<![A-Za-z$#_.-])"
    rf"((?:8 ?)?\(?[1-9]\d{{1,4}}\)?(?:[ -]\d{{2,5}}){{1,3}}|1[3-9]\d{{9}}){_END}(?! \d)"
)
_REGIONS_WITHOUT_A_PREFIX = ("US", "IN", "ES", "PL", "CN", "BR", "RU", "IT")
_MAY_HAVE_ONE = re.compile(r"\d\d\D{0,3}\d\D{0,3}\d")
_UNDER_ITS_NAME = re.compile(rf"\+?\(?\d(?:(?:{_GAP}|[()/]){{0,2}}\d){{6,14}}{_END}")
_DATE = re.compile(r"(?:\d\d?([./-])\d\d?\1(?:19|20)?\d\d|(?:19|20)\d\d([./-])\d\d?\2\d\d?)(?!\d|[./-]\d)")
_AMOUNT = re.compile(r"[1-9]\d{0,7}|[1-9]\d?(?:[ .]\d{3}){2}|\d+\.\d+|\d{1,3}(?:\.\d{1,3}){3}")
_DIGITS = re.compile(r"\d+")
_FEWEST_NATIONAL_DIGITS = 9
# These regions dial a 0 before their own numbers, and between them they have most of the people who do.
_REGIONS = """GB DE FR IN CH SE NL IT AU JP CN BR AT BE IE FI ZA NZ KR ID PK NG TR IL UA AR PH TH VN MY AE SA EG KE
RO""".split()  # noqa: SIM905


def mask_by_look(text: str) -> str:
    if not _MAY_HAVE_ONE.search(text):
        return text
    return _AFTER_A_PHONE_WORD.sub(_masked_if_valid_without_prefix, _BY_LOOK.sub(_masked_candidate, text))


def _masked_if_valid_without_prefix(found: re.Match[str]) -> str:
    if _DATE.match(found[2]) or _AMOUNT.fullmatch(found[2]):
        return found[0]
    numbers = (_parsed(found[2], region) for region in _REGIONS_WITHOUT_A_PREFIX)
    return found[1] + MASK if any(one and phonenumbers.is_valid_number(one) for one in numbers) else found[0]


def _masked_candidate(found: re.Match[str]) -> str:
    """Figures may follow a number, so the longest start that is a phone number is masked."""
    if not (form := found.lastgroup):
        return MASK
    written = found[form]
    if _DATE.match(written):
        return found[0]
    ends = [group.end() for group in _DIGITS.finditer(written)]
    for end in reversed(ends):
        if _is_valid(written[:end], is_international=form == "international"):
            return MASK + written[end:]
    # A number that is made up, or in a range that is too new for the library, still has the right length.
    return MASK if form == "international" and _has_a_possible_length(written) else found[0]


def _parsed(written: str, region: str | None = None) -> phonenumbers.PhoneNumber | None:
    try:
        return phonenumbers.parse(written, region)
    except phonenumbers.NumberParseException:
        return None


def _has_a_possible_length(international: str) -> bool:
    number = _parsed(f"+{international}") if sum(map(str.isdigit, international)) >= 10 else None
    return bool(number and phonenumbers.is_possible_number(number))


@lru_cache(maxsize=4096)
def _is_valid(written: str, *, is_international: bool) -> bool:
    """A national number must also begin with the same group of digits as it does where it is valid."""
    groups = _DIGITS.findall(written)
    digits = "".join(groups)
    if is_international:
        number = _parsed(f"+{written}") if len(digits) >= 8 else None
        return bool(number and phonenumbers.is_valid_number(number))
    for region in _REGIONS if _FEWEST_NATIONAL_DIGITS <= len(digits) <= 12 else ():
        number = _parsed(digits, region)
        if number and phonenumbers.is_valid_number_for_region(number, region):
            usual = phonenumbers.format_number(number, phonenumbers.PhoneNumberFormat.NATIONAL)
            if _DIGITS.findall(usual)[0] == groups[0]:
                return True
    return False


def is_name_of_one(name: Name) -> bool:
    return bool(name.words) and (name.words[-1] in _VERBS or bool(_NAME.search(" ".join(name.words))))


def find_in_field(field: Field) -> Span | None:
    """`mobile` also names a count of visitors, so a value that is written as an amount is left alone."""
    found = _UNDER_ITS_NAME.match(field.text, field.start, field.end)
    if not found or _DATE.match(found[0]):
        return None
    if field.name.words[-1] in _VERBS:
        # "Call me on" comes before a phone number, but a field `text` or `call` may hold anything.
        is_spoken = not field.is_delimited and "=" not in field.text[field.start - 2 : field.start]
        is_phone = (
            is_spoken and sum(map(str.isdigit, found[0])) in range(7, 13) and not _AMOUNT.fullmatch(found[0])
        )
    else:
        is_phone = not _AMOUNT.fullmatch(found[0]) or (
            field.name.words[-1] != "mobile" and found[0].isdigit()
        )
    return found.span() if is_phone else None
