"""Writes numbers for people."""


def brief(number: float, digits: int = 3, *, signed: bool = False) -> str:
    """To so many digits, and with no exponent for an everyday size."""
    sign = "+" if signed else ""
    text = f"{number:{sign}.{digits}g}"
    return f"{number:{sign},.0f}" if "e+" in text and abs(number) < 1e15 else text


def percent(share: float) -> str:
    """Only none reads 0%, and only all 100%."""
    return (
        f"{100 * share:.0f}%"
        if 0.095 <= share < 0.995 or share in (0, 1)
        else f"{100 * share:.{2 if share < 0.5 else 4}g}%"
    )


def telling_apart(first: float, second: float) -> tuple[str, str]:
    """To three digits, or as many as it takes for two different numbers to read differently."""
    for digits in range(3, 18):
        texts = brief(first, digits), brief(second, digits)
        if first == second or texts[0] != texts[1]:
            break
    return texts


def plural(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
