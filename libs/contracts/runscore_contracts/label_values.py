"""A label's key and value as a person types them, and the sorts of value that a key's labels have."""

import re
import unicodedata
from collections.abc import Iterable
from enum import StrEnum

_WORDS = {
    **dict.fromkeys("yes y true t pass passed wahr vrai ja oui sí verdadero 👍 ✓ ✅".split(), True),  # noqa: SIM905
    **dict.fromkeys("no n false f fail failed falsch faux nein non falso 👎 ✗ ❌".split(), False),  # noqa: SIM905
}
_NUMBER = re.compile(r"[-+]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:e[-+]?\d{1,2})?", re.ASCII)
_MAY_BE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")


def parse_label_value(typed: str, decimal_mark: str | None = None) -> bool | int | float | str:
    """Raises `ValueError` for 1,234 unless the decimal mark is known to be a comma, and for 1.234 if it is."""
    text = typed.strip()
    if (word := text.casefold().rstrip(".\ufe0f")) in _WORDS:
        return _WORDS[word]
    digits = word.removesuffix("%").strip().replace("\u2212", "-")
    if not _NUMBER.fullmatch(digits):
        return text
    if (doubtful := _MAY_BE_THOUSANDS.fullmatch(digits)) and doubtful[1] != (decimal_mark or "."):
        whole, rest = digits.split(doubtful[1])
        fix = "write it without a thousands mark"
        raise ValueError(f"{text} may be {whole}{rest} or a little over {whole}; {fix}")
    number = round(float(digits.replace(",", ".")) / (100 if word.endswith("%") else 1), 12)
    return int(number) if number.is_integer() else number


def fold_label_key(key: str) -> str:
    """Returns the form that all spellings of one key share, such as `Task Success` and `task_success`."""
    return re.sub(r"[\s_-]+", " ", unicodedata.normalize("NFKC", key).casefold()).rstrip(".").strip()


class LabelKind(StrEnum):
    YES_NO = "yes_no"
    SCALE = "scale"
    TEXT = "text"


class ValueSort(StrEnum):
    """The sorts of its first values decide a key's definition."""

    BOOLEAN = "boolean"
    ZERO_OR_ONE = "zero_or_one"
    FRACTION = "fraction"
    OTHER_NUMBER = "other_number"
    TEXT = "text"


def sort_of_value(value: object) -> ValueSort:
    if isinstance(value, bool):
        return ValueSort.BOOLEAN
    if not isinstance(value, int | float):
        return ValueSort.TEXT
    if value in (0, 1):
        return ValueSort.ZERO_OR_ONE
    return ValueSort.FRACTION if 0 < value < 1 else ValueSort.OTHER_NUMBER


def count_sorts_by_key(keys_and_values: Iterable[tuple[str, object]]) -> dict[str, dict[ValueSort, int]]:
    """Each key is given as it was first spelt."""
    spellings: dict[str, str] = {}
    found: dict[str, dict[ValueSort, int]] = {}
    for key, value in keys_and_values:
        counts = found.setdefault(spellings.setdefault(fold_label_key(key), key), {})
        counts[sort_of_value(value)] = counts.get(sort_of_value(value), 0) + 1
    return found
