"""A sheet's rows as dicts, for a user's function. A column is numbers only if all of it is."""

import re
from typing import Any

from pgdl.tables.numbers import Numbers, is_empty
from pgdl.tables.sheet import Sheet


def rows_as_dicts(sheet: Sheet) -> list[dict[str, Any]]:
    numbers = Numbers(sheet)
    columns = {name: _typed(cells, numbers.read(name, strict=False)) for name, cells in sheet.columns.items()}
    return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]


def _typed(cells: list[str], numbers: list[Any]) -> list[Any]:
    filled = [cell for cell in cells if not is_empty(cell)]
    if filled and {cell.lower() for cell in filled} <= {"true", "false"}:
        return [None if is_empty(cell) else cell.lower() == "true" for cell in cells]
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
    return [None if number is None else kind(number) for number in numbers]
