"""A label's value as a person types it."""

import re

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
