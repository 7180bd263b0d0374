"""Finds the rows that sum up others, such as a spreadsheet's totals."""

from collections.abc import Callable, Iterable
from decimal import Decimal
from functools import cache, partial

import numpy as np

from pgdl.tables.numbers import Numbers
from pgdl.tables.sheet import Sheet

_WORDS = ("total", "sum", "mean", "average", "avg", "median", "std", "min", "max")
_FOOT_ROWS = 20
_LEAST_ABOVE = 4


def summary_rows(sheet: Sheet) -> set[int]:
    """A usual word marks one anywhere. At the foot, its numbers do, whatever it is called."""
    rows = range(len(sheet.lines))
    labels = [next((cells for cells in sheet.columns.values() if cells[run]), [""] * len(rows)) for run in rows]
    found = {
        run
        for run, cells in enumerate(labels)
        if cells[run].lower().rstrip(":") in _WORDS and cells.count(cells[run]) == 1
    }
    numbers = cache(partial(Numbers(sheet).read, strict=False))
    start = max(len(rows) - _FOOT_ROWS, _LEAST_ABOVE)
    above, foot = [run for run in rows[:start] if run not in found], list[int]()
    for run in (run for run in rows[start:] if run not in found):
        if _is_summary(sheet, numbers, run, above):
            foot.append(run)
        else:  # so the foot starts further down
            above, foot = [*above, *foot, run], []
    return found | set(foot)


def _is_summary(sheet: Sheet, numbers: Callable[[str], list[Decimal | None]], run: int, above: list[int]) -> bool:
    filled = [name for name, cells in sheet.columns.items() if cells[run]]
    if not filled:
        return False
    labels = sheet.columns[filled[0]]
    has_label = numbers(filled[0])[run] is None and labels.count(labels[run]) == 1
    has_blanks = any(not cells[run] and all(cells[other] for other in above) for cells in sheet.columns.values())
    if has_label and has_blanks and all(numbers(filled[0])[other] is not None for other in above):
        return True
    return (has_label or has_blanks) and _sums_up(
        (number, np.array([own for other in above if (own := numbers(name)[other]) is not None], float))
        for name in filled
        if (number := numbers(name)[run]) is not None
    )


def _sums_up(cells: Iterable[tuple[Decimal, np.ndarray]]) -> bool:
    """Whether one statistic of the rows above gives each of a row's numbers, to its last digit.

    Two must be of measured values. A setting is often its column's largest, and an index is the count of those above.
    """
    fits, measured = np.ones(1, bool), 0
    for number, known in ((number, known) for number, known in cells if len(known) > 1 and np.ptp(known) > 0):
        spread, count = known.std(ddof=1), len(known)
        statistics = [known.sum(), known.mean(), *np.percentile(known, [0, 25, 50, 75, 100]), count, known.std()]
        statistics += [spread, spread**2, spread / np.sqrt(count)]
        digit = 10.0 ** min(int(number.as_tuple().exponent), 0)
        if not (fits := fits & np.isclose(statistics, float(number), rtol=1e-9, atol=0.51 * digit)).any():
            return False
        measured += 2 * len(np.unique(known)) > count and bool((known % 1).any())
    return measured > 1
