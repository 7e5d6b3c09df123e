"""Sorts an evaluator's scores into numbers and categories, and puts the numbers into bins."""

import math
from decimal import ROUND_DOWN, Context, Decimal
from typing import Any

from runscore_contracts.limits import MAX_CATEGORY_BYTES

_FRACTIONS, _OTHERS = (Context(digits, ROUND_DOWN) for digits in (2, 3))


def numeric_scores(scores: dict[str, Any] | None) -> dict[str, float]:
    # By way of text, an integer too large for a float becomes infinity instead of raising.
    numbers = {
        key: float(value if isinstance(value, bool) else str(value))
        for key, value in (scores or {}).items()
        if isinstance(value, int | float)
    }
    return {key: number for key, number in numbers.items() if math.isfinite(number)}


def category_scores(scores: dict[str, Any] | None) -> dict[str, str]:
    """A text over the size limit is a remark, and is not a category."""
    texts = {key: value for key, value in (scores or {}).items() if isinstance(value, str)}
    return {key: value for key, value in texts.items() if 0 < len(value.encode()) <= MAX_CATEGORY_BYTES}


def histogram_bin(value: float) -> float:
    """A two-decimal score has a bin to itself, so its median needs no look at the rows."""
    return float((_FRACTIONS if abs(value) < 1 else _OTHERS).plus(Decimal(repr(value))))
