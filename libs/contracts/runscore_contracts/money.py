"""How a cost is written, on a page and at a terminal."""


def format_dollars(amount: float | None) -> str:
    if amount is None:
        return "price not known"
    if amount >= 0.1 or not amount:
        return f"${amount:,.2f}"
    return f"${amount:.4f}" if amount >= 0.0001 else "under $0.0001"
