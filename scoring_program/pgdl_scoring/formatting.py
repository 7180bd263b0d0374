"""Numbers as the console and the report show them. What cannot be known is left empty."""


def points(score: float | None, digits: int = 2) -> str:
    """A score times 100, as papers quote it."""
    return "" if score is None else number(100 * score, digits)


def number(value: float | None, digits: int = 2) -> str:
    return "" if value is None else f"{round(value, digits) + 0:.{digits}f}"  # adding 0 turns -0.00 into 0.00


def probability(p: float | None) -> str:
    if p is None or p >= 0.01:
        return number(p)
    return number(p, 4) if p >= 0.0001 else "<0.0001"


def span(low: float | None, high: float | None) -> str:
    return "" if low is None else f"{points(low, 1)} to {points(high, 1)}"
