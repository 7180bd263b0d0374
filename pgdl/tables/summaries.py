"""Finds the rows that sum up others, such as a spreadsheet's totals."""

from collections.abc import Sequence
from decimal import Decimal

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
    reader = Numbers(sheet)
    numbers = {name: reader.read(name, strict=False) for name in sheet.columns}
    start = max(len(rows) - _FOOT_ROWS, _LEAST_ABOVE)
    above = [run for run in rows[:start] if run not in found]
    values = {name: np.array([np.nan if n is None else n for n in own], float) for name, own in numbers.items()}
    for run in rows[start:]:
        own = {name: column[run] for name, column in numbers.items() if column[run] is not None}
        is_label = labels[run].count(labels[run][run]) == 1 and not own.keys() & {_first_filled(sheet, run)}
        lacks = any(not cells[run] and all(cells[other] for other in above) for cells in sheet.columns.values())
        among_numbers = is_label and not np.isnan(values[_first_filled(sheet, run)][above]).any()
        if (among_numbers and lacks) or (
            (is_label or lacks) and _sums_up([(number, values[name][above]) for name, number in own.items()])
        ):
            found.add(run)
        elif run not in found:
            above.append(run)
    return found


def _first_filled(sheet: Sheet, run: int) -> str:
    return next((name for name, cells in sheet.columns.items() if cells[run]), next(iter(sheet.columns)))


def _sums_up(cells: Sequence[tuple[Decimal | None, np.ndarray]]) -> bool:
    """Whether one statistic of the rows above gives each of a row's numbers, two or more, to its last digit."""
    matches = []
    for number, column in cells:
        known = column[np.isfinite(column)]
        if number is not None and len(known) > 1 and np.ptp(known) > 0:
            spread, count = known.std(ddof=1), len(known)
            statistics = [known.sum(), known.mean(), *np.percentile(known, [0, 25, 50, 75, 100]), count, known.std()]
            statistics += [spread, spread**2, spread / np.sqrt(count)]
            digit = 10.0 ** min(int(number.as_tuple().exponent), 0)
            matches.append(np.isclose(statistics, float(number), rtol=1e-9, atol=0.51 * digit))
    return len(matches) > 1 and bool(np.all(matches, axis=0).any())
