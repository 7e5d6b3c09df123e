"""Writes numbers for people, on a page and at a terminal."""

import math

_MOST_DIGITS = 17


def format_digits(number: float, digits: int = 3, *, signed: bool = False) -> str:
    """To so many digits, and with no exponent for an everyday size."""
    sign = "+" if signed else ""
    text = f"{number:{sign}.{digits}g}"
    return f"{number:{sign},.0f}" if "e+" in text and abs(number) < 1e15 else text


def format_percent(share: float) -> str:
    """Only none reads 0%, and only all 100%."""
    if 0.095 <= share < 0.995 or share in (0, 1):
        return f"{100 * share:.0f}%"
    return f"{100 * share:.{2 if share < 0.5 else 4}g}%"


def format_distinctly(first: float, second: float) -> tuple[str, str]:
    """To three digits, or as many as it takes for two different numbers to read differently."""
    for digits in range(3, 18):
        texts = format_digits(first, digits), format_digits(second, digits)
        if first == second or texts[0] != texts[1]:
            break
    return texts


def count_with_noun(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def format_duration(seconds: float, extra_digits: int = 0) -> str:
    units = (86400, "d"), (3600, "h"), (60, "min"), (1, "s")
    size, unit = next((pair for pair in units if seconds >= pair[0]), (0.001, "ms"))
    return f"{_without_trailing_zeros(seconds / size, extra_digits + (unit != 'ms'))} {unit}"


def format_measure(name: str, value: float, *, is_unit: bool = False, extra_digits: int = 0) -> str:
    """Writes a measure's value with its unit. A score on the scale from 0 to 1 `is_unit`, and keeps two decimals."""
    if name.startswith("run/cost_usd"):
        decimals = 2 if value >= 0.1 or not value else max(4, 1 - math.floor(math.log10(abs(value))))
        return f"${value:,.{decimals + extra_digits}f}"
    if name == "run/duration_secs":
        return format_duration(value, extra_digits)
    if 0 < abs(value) < (0.005 if is_unit else 0.1) or abs(value) >= 1e12:
        return f"{value:.{3 + extra_digits}g}"
    if 0.995 <= value < 1 and not extra_digits:
        return format_distinctly(value, 1)[0]
    return f"{value:,.{2 + extra_digits}f}" if is_unit else _without_trailing_zeros(value, 2 + extra_digits)


def format_together(name: str, *values: float, is_unit: bool = False) -> list[str]:
    """Writes values of one measure that stand side by side, with enough digits for different ones to differ."""
    distinct = len({f"{value:.9g}" for value in values})
    for extra_digits in range(_MOST_DIGITS):
        texts = [format_measure(name, value, is_unit=is_unit, extra_digits=extra_digits) for value in values]
        if len(set(texts)) >= distinct:
            break
    return texts


def format_change(name: str, change: float, digits: int = 3) -> str:
    """Writes a difference between two values of a measure, with its sign and its unit."""
    if name.startswith(("run/cost_usd", "run/duration_secs")):
        return ("-" if change < 0 else "+") + format_measure(name, abs(change))
    return format_digits(change, digits, signed=True)


def format_interval(name: str, ends: tuple[float, float], digits: int = 3) -> str:
    return " to ".join(format_change(name, end, digits) for end in ends)


def _without_trailing_zeros(number: float, decimals: int) -> str:
    return f"{number:,.{decimals}f}".rstrip("0").rstrip(".") if decimals else f"{number:,.0f}"
