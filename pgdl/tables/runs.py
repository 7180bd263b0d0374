"""A sheet as runs: their hyperparameters, and which of them did not finish."""

import unicodedata
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from pgdl.tables.columns import USUAL_NAMES, choose_hyperparameters, find_column, matching
from pgdl.tables.numbers import Numbers, is_empty
from pgdl.tables.sheet import Sheet, read_sheet
from pgdl_scoring.files import list_names
from pgdl_scoring.reference import MAX_MODELS

_SUMMARIES = ("total", "sum", "mean", "average", "avg", "median", "std", "min", "max")
_TRUTH: dict[str, Any] = {"true": True, "false": False}
_UNFINISHED = ("failed", "crashed", "killed", "running")


@dataclass(frozen=True)
class Choices:
    """What the user has said about a table. The rest goes by the columns' names."""

    columns: Mapping[str, str | None] = field(default_factory=dict)  # by role, such as train_acc
    hyperparameters: Sequence[str] | None = None
    bins: Mapping[str, int] = field(default_factory=dict)
    test_size: int | None = None


def open_table(path: Path, choices: Choices, measures: Sequence[str] = ()) -> Sheet:
    wanted = [*((role, choices.columns.get(role)) for role in USUAL_NAMES), *(("", name) for name in measures)]
    return read_sheet(path, lambda row: sum(bool(matching(row, *column)) for column in wanted))


class Runs:
    """Hands out a sheet's columns, and notes what each was taken as. `kept` indexes the runs that count."""

    def __init__(self, sheet: Sheet, choices: Choices) -> None:
        self.sheet, self.choices, self.numbers = sheet, choices, Numbers(sheet)
        self.kept = list(range(len(sheet.lines)))
        self._taken: dict[str, str] = {}
        self._notes: list[str] = []
        self._leave_out(set(filter(self._is_summary, self.kept)), "summing up others")

    def take(self, role: str, given: str | None = None) -> str | None:
        name = find_column(self.sheet, role, given or self.choices.columns.get(role))
        if name in self._taken:
            raise self.sheet.fault(f"{name} cannot be both {self._taken[name]} and {role}. Name another column")
        if name is not None:
            self._taken[name] = role
        return name

    def shares(self, role: str) -> np.ndarray | None:
        if (name := self.take(role)) is None:
            return None
        values, in_percent = self.numbers.shares(name, least=-1 if role == "gap" else 0)
        self._taken[name] += ", in percent" * in_percent
        return values

    def test_size(self) -> int | None:
        sizes = self.numbers.values(name)[self.kept] if (name := self.take("test_size")) else np.zeros(0)
        return self.choices.test_size or (int(sizes.min()) if len(sizes) and (sizes >= 1).all() else None)

    def leave_out_unfinished(self, is_missing: Mapping[str, np.ndarray]) -> None:
        """`is_missing` says, by column, which runs lack a value."""
        for name, missing in is_missing.items():
            if missing.all():
                raise self.sheet.fault(f"has no values for {name}. Fill them in")
        rows = list(zip(*self.sheet.columns.values(), strict=True))
        first = {row: run for run, row in reversed(list(enumerate(rows)))}
        self._leave_out({run for run, row in enumerate(rows) if first[row] != run}, "repeating an earlier row exactly")
        lacking = [name for name, missing in is_missing.items() if missing[self.kept].any()]
        failed = {run for run in self.kept if any(missing[run] for missing in is_missing.values())}
        self._leave_out(failed, f"failed, with no value for {' or '.join(lacking)}")
        if len(self.kept) > MAX_MODELS:
            raise self.sheet.fault(f"has {len(self.kept):,} runs, above the limit of {MAX_MODELS:,}. Take a sample")
        for name in matching(self.sheet.columns, "state"):
            if count := sum(self.sheet.columns[name][run].lower() in _UNFINISHED for run in self.kept):
                self._notes.append(f"{count} runs did not finish, by their {name}, but have all values and are kept.")

    def hyperparameters(self) -> dict[str, list[Any]]:
        """Of the runs that count. Call it last, since it chooses among the columns that are left."""
        if self.choices.hyperparameters is not None:
            names = [self.take("a hyperparameter", given) for given in dict.fromkeys(self.choices.hyperparameters)]
            return self._noting_oddities({name: self.settings(name) for name in names if name})
        columns = {name: self.settings(name) for name in self.sheet.columns if name not in self._taken}
        chosen, reasons = choose_hyperparameters(columns)
        self._taken |= dict.fromkeys(chosen, "a hyperparameter")
        by_reason = defaultdict(list)
        for name, reason in reasons.items():
            by_reason[reason].append(name)
        if reasons:
            listing = "; ".join(f"{list_names(names)} ({reason})" for reason, names in by_reason.items())
            self._notes.append(f"Not used: {listing}. To choose otherwise, name the hyperparameters.")
        return self._noting_oddities({name: columns[name] for name in chosen})

    def _noting_oddities(self, columns: dict[str, list[Any]]) -> dict[str, list[Any]]:
        for name, values in columns.items():
            others = {str(value or "empty") for value in values if value is None or isinstance(value, str)}
            if others and any(isinstance(value, int | float) for value in values):
                self._notes.append(
                    f"Beside numbers, {name} has {list_names(others)}: each counts as a value of its own."
                )
        if constant := [name for name, values in columns.items() if len(set(values)) == 1]:
            self._notes.append(
                f"With one value, and still part of the score as in the competition: {list_names(constant)}."
            )
        return columns

    def bins(self) -> dict[str, int]:
        return {(matching(self.sheet.columns, "", name) or [name])[0]: n for name, n in self.choices.bins.items()}

    def names(self) -> list[str]:
        for name in matching(self.sheet.columns, "name") + matching(self.sheet.columns, "checkpoint"):
            cells = [self.sheet.columns[name][run] for run in self.kept]
            if all(cells) and len(set(cells)) == len(cells):
                return cells
        return [f"row {self.sheet.lines[run]}" for run in self.kept]

    def notes(self) -> list[str]:
        roles = defaultdict(list)
        for name, role in self._taken.items():
            roles[role].append(name)
        plural = {"a hyperparameter": "hyperparameters", "a measure": "measures"}
        taken = [
            names[0] if names == [role] else f"{', '.join(names)} as {plural[role] if names[1:] else role}"
            for role, names in roles.items()
        ]
        return [f"Read {len(self.kept)} runs, taking {'; '.join(taken)}.", *self._notes]

    def settings(self, name: str) -> list[Any]:
        """A column's cells as numbers, truth values, text or None. Spellings of one word are one value."""
        cells, numbers, spellings = self.sheet.columns[name], self.numbers.read(name, strict=False), dict(_TRUTH)
        values: list[Any] = []
        for run in self.kept:
            if (number := numbers[run]) is not None:
                values.append(int(number) if number == number.to_integral() and abs(number) < 2**53 else float(number))
            else:
                key = " ".join(unicodedata.normalize("NFKC", cells[run]).casefold().split()).rstrip(".")
                values.append(None if is_empty(cells[run]) else spellings.setdefault(key, cells[run]))
        return values

    def _is_summary(self, run: int) -> bool:
        """It starts with a word such as "Mean", in a column that has no other row like it."""
        cells = next((cells for cells in self.sheet.columns.values() if cells[run]), [""] * (run + 1))
        return cells[run].lower().rstrip(":") in _SUMMARIES and cells.count(cells[run]) == 1

    def _leave_out(self, runs: Collection[int], why: str) -> None:
        if lines := [str(self.sheet.lines[run]) for run in self.kept if run in runs]:
            self._notes.append(
                f"Left out {len(lines)} of {len(self.sheet.lines)} rows as {why}: row {list_names(lines)}."
            )
            self.kept = [run for run in self.kept if run not in runs]
