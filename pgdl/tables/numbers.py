"""Numbers as tables spell them: with a decimal comma, in groups of thousands, or in percent."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from decimal import Decimal
from functools import cache, cached_property
from typing import Any

import numpy as np

from pgdl.tables.sheet import Sheet

_EMPTY = re.compile(
    r"|[-\u2013\u2014?]+|#?n/?a|[+-]?(nan|inf|infinity)|null|none|<na>|#(div/0|value|num|ref)!", re.IGNORECASE
)
_SPELLING = r"[+-]?(?=[.,]?\d)([1-9]\d{{0,2}}({group}\d{{3}})+|\d*)({mark}\d*)?([eE][+-]?\d{{1,3}})?"
_WITH = {
    mark: re.compile(_SPELLING.format(mark=re.escape(mark), group=f"[{group}' ]"), re.ASCII)
    for mark, group in (".,", ",.")
}
_LIST, _COMMIT = re.compile(r"\d+([, ]\d+)+"), re.compile(r"(?=.{6})\d+[eE]\d+")
_PLAIN = re.compile(r"-?\d+(\.\d+)?([eE][+-]?\d{1,3})?|nan|", re.ASCII)


def is_empty(cell: str) -> bool:
    """Where a number or a path should stand."""
    return _EMPTY.fullmatch(cell) is not None


def is_missing(cell: str) -> bool:
    """As programs write a value that is absent. Among settings, `none` and `inf` are values like any other."""
    return cell.lower() in ("", "nan", "<na>", "#n/a", "null")


def blanks(cells: Iterable[str]) -> set[str]:
    """Those that a user's function gets as None: `none` too, unless it must be told from an empty cell."""
    found = set(filter(is_empty, set(cells)))
    return set(filter(is_missing, found)) if any(map(is_missing, found)) else found


class Numbers:
    def __init__(self, sheet: Sheet) -> None:
        self._sheet = sheet

    def read(self, name: str, strict: bool = True) -> list[Decimal | None]:
        """None for a cell that is no number. Exact, so that percentages tie where their shares would.

        A cell that can be read in two ways is a fault if `strict`, and otherwise no number. Nor is a setting that may
        be a list or a commit.
        """
        cells, numbers = self._sheet.columns[name], dict[str, Decimal | None]()
        own_marks = cache(lambda: _decimal_marks(cells) or self._marks(strict))
        may_be_lists = cache(lambda: not strict and self._may_hold_lists(name))
        for cell in dict.fromkeys(cells):
            bare = _bare(cell)
            if (not strict and _COMMIT.fullmatch(bare)) or (_LIST.fullmatch(bare) and may_be_lists()):
                numbers[cell] = None
                continue
            readings = {mark: _parse(bare, mark) for mark in ".," if _WITH[mark].fullmatch(bare)}
            if len(set(readings.values())) > 1:  # as 1,234 is
                marks = own_marks()
                is_unclear = len(marks) != 1 and "," in bare
                if is_unclear and strict:
                    cause = f"{name} is {bare}, whose comma may mark decimals or thousands. Use points"
                    raise self._sheet.fault(cause, cells.index(cell))
                readings = {} if is_unclear else {"": readings["," if marks == {","} else "."]}
            number = next(iter(readings.values()), None)
            numbers[cell] = number / 100 if number is not None and cell.endswith("%") else number
        return [numbers[cell] for cell in cells]

    def require(self, name: str) -> list[Decimal | None]:
        numbers = self.read(name)
        for run, (cell, number) in enumerate(zip(self._sheet.columns[name], numbers, strict=True)):
            if number is None and not is_empty(cell) and cell.lower() not in ("failed", "crashed", "error"):
                raise self._sheet.fault(f"{name} is {cell[:40]!r}, not a number. Correct it, or leave it empty", run)
        return numbers

    def values(self, name: str) -> np.ndarray:
        """NaN where a cell is empty."""
        cells = self._sheet.columns[name]
        if all(map(_PLAIN.fullmatch, cells)) and not all(map(_WITH[","].fullmatch, set(cells) - {"", "nan"})):
            return _floats([cell or None for cell in cells])  # as programs write them, which needs no exact arithmetic
        return _floats(self.require(name))

    def shares(self, name: str, least: int = 0) -> tuple[np.ndarray, bool]:
        """Accuracies or gaps as shares of 1, and whether they were in percent."""
        cells, numbers = self._sheet.columns[name], self.require(name)
        bare = {run: number for run, number in enumerate(numbers) if number and not cells[run].endswith("%")}
        in_percent = any(abs(number) > 1 for number in bare.values())
        for run, number in bare.items() if in_percent else ():
            if least == 0 and number <= 1:
                raise self._sheet.fault(
                    f"{name} is {cells[run]}, among values in percent. Write {100 * number:.4g} or {cells[run]}%", run
                )
            numbers[run] = number / 100
        for run, share in enumerate(numbers):
            if share is not None and not least <= share <= 1:
                raise self._sheet.fault(f"{name} is {cells[run]}. Give a share up to 1, or a percentage", run)
        return _floats(numbers), in_percent or any(cell.endswith("%") for cell in cells)

    def _may_hold_lists(self, name: str) -> bool:
        """64,32 is a number only if other columns write decimals so, or if a cell such as 1,000 can be no list."""
        others = {mark for other, marks in self._marks_by_column.items() if other != name for mark in marks}
        return others != {","} and not any(re.search(r"[, ]0\d", cell) for cell in self._sheet.columns[name])

    @cached_property
    def _marks_by_column(self) -> dict[str, set[str]]:
        return {name: _decimal_marks(cells) for name, cells in self._sheet.columns.items()}

    def _marks(self, strict: bool) -> set[str]:
        """Those of the whole table. For a setting, the comma of a list is none."""
        columns = self._marks_by_column.items()
        return {
            mark for name, marks in columns for mark in marks if strict or mark == "." or not self._may_hold_lists(name)
        }


def _bare(cell: str) -> str:
    return unicodedata.normalize("NFKC", cell).removesuffix("%").strip().replace("\u2212", "-").removeprefix("'")


def _decimal_marks(cells: list[str]) -> set[str]:
    """Those that some cell can only be read with."""
    options = ([mark for mark in ".," if _WITH[mark].fullmatch(cell)] for cell in map(_bare, set(cells)))
    return {marks[0] for marks in options if len(marks) == 1}


def _parse(cell: str, mark: str) -> Decimal:
    return Decimal(re.sub(rf"[^0-9eE+\-{mark}]", "", cell).replace(mark, "."))


def _floats(numbers: Sequence[Decimal | str | None]) -> np.ndarray:
    values = np.array([np.nan if number is None else float(number) for number in numbers])
    return np.where(np.isfinite(values), values, np.nan)


def rows_as_dicts(sheet: Sheet) -> list[dict[str, Any]]:
    """For a user's function. A column is numbers only if all of it is."""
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
