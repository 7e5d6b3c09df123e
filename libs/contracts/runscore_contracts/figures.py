"""Writes numbers for people."""


def telling_apart(first: float, second: float) -> tuple[str, str]:
    """To three digits, or as many as it takes for two different numbers to read differently."""
    for digits in range(3, 18):
        texts = f"{first:.{digits}g}", f"{second:.{digits}g}"
        if first == second or texts[0] != texts[1]:
            break
    return texts
