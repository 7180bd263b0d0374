"""A sheet's rows as dicts, for a user's function. A column is numbers only if all of it is."""

import re
from typing import Any

from pgdl.tables.numbers import Numbers, blanks, is_empty
from pgdl.tables.sheet import Sheet


def rows_as_dicts(sheet: Sheet) -> list[dict[str, Any]]:
    numbers = Numbers(sheet)
    columns = {name: _typed(cells, numbers.read(name, strict=False)) for name, cells in sheet.columns.items()}
    return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]


def _typed(cells: list[str], numbers: list[Any]) -> list[Any]:
    """A mark such as `none` or `inf` does not turn a column into text."""
    filled, absent = [cell for cell in cells if not is_empty(cell)], blanks(cells)
    marks = {
        cell: float(cell) if "inf" in cell.lower() else None if cell in absent else cell
        for cell in set(cells) - set(filled)
    }
    if filled and {cell.lower() for cell in filled} <= {"true", "false"}:
        return [marks.get(cell, cell.lower() == "true") for cell in cells]
    is_an_id = any(re.match(r"0\d", cell) for cell in filled)  # as 007 is
    if not filled or is_an_id or sum(number is not None for number in numbers) < len(filled):
        return [cell or None for cell in cells]
    # pandas writes whole numbers as 64.0 once one cell of their column is empty.
    are_whole = all(number is None or number == number.to_integral() for number in numbers)
    kind = (
        int
        if are_whole and (len(filled) < len(cells) or not any(re.search(r"[.,]0$|[eE]", c) for c in filled))
        else float
    )
    return [marks[cell] if number is None else kind(number) for cell, number in zip(cells, numbers, strict=True)]
