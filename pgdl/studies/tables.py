"""A table of runs as studies to score, with a loader or without."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pgdl.tables.choices import Choices
from pgdl.tables.numbers import rows_as_dicts
from pgdl.tables.sheet import Sheet
from pgdl.tables.study import read_study, split_by_task
from pgdl_ingestion.files import InputError
from pgdl_ingestion.tasks import Loader, Study
from pgdl_scoring.assessment import Entry
from pgdl_scoring.reference import Reference


class ScoredTable:
    """One task of a table, with what a `ScoredTask` has. `columns` are the measures whose values it holds."""

    def __init__(self, sheet: Sheet, name: str, columns: Sequence[str], choices: Choices, is_loaded: bool) -> None:
        self.name, self._reading = name, (sheet, name, columns, choices)
        self.study: Study | None = None
        self.notes: list[str] = []  # on its runs, for the report
        # Any fault of the table shows now. Each run's place passes for a measure, to tell which rows count.
        places = {"": np.arange(len(sheet.lines), dtype=float)} if is_loaded else None
        self.reference, entries = read_study(*self._reading, places)
        self.entries = [entry for entry in entries if entry.submission]
        if is_loaded:
            in_order = sorted(zip(np.asarray(entries[-1].values, int).tolist(), self.reference.models, strict=True))
            self._places = {model: place for place, model in in_order}
            self.lines = {model: sheet.lines[place] for place, model in in_order}

    def scored(self, computed: Mapping[str, Mapping[str, Any]]) -> tuple[Reference, list[Entry]]:
        """Without the runs that were left out, which change the design."""
        columns = {name: np.full(len(self._reading[0].lines), np.nan) for name in computed}
        for name, values in computed.items():
            columns[name][[self._places[model] for model in values]] = list(values.values())
        reference, entries = read_study(*self._reading, columns) if computed else (self.reference, self.entries)
        return replace(reference, notes=(*reference.notes, *self.notes)), list(entries)


def scored_tables(sheet: Sheet, name: str, columns: Sequence[str], choices: Choices, load: Any) -> list[Any]:
    parts = [ScoredTable(own, task, columns, choices, bool(load)) for task, own in split_by_task(sheet, name, choices)]
    if load:
        # Only the rows that count, so that a word such as "Mean" in another does not turn a column into text.
        lines, loader = {line for part in parts for line in part.lines.values()}, _find_loader(load)
        counted = sheet.only([run for run, line in enumerate(sheet.lines) if line in lines])
        rows = dict(zip(counted.lines, rows_as_dicts(counted), strict=True))
        for part in parts:
            accuracies = zip(part.reference.models, part.reference.train_accuracy.tolist(), strict=True)
            known = {model: accuracy for model, accuracy in accuracies if not np.isnan(accuracy)}
            part.study = Study(part.name, loader, {model: rows[line] for model, line in part.lines.items()}, known)
    return parts


def _find_loader(load: Any) -> Loader:
    if callable(load):
        return Loader(function=load)
    file, _, function = str(load).rpartition(":")
    if not (function.isidentifier() and Path(file).expanduser().is_file()):
        raise InputError(f"--load {load}: give a file that exists and a function in it, as in study.py:load.")
    return Loader((), function, Path(file).expanduser().absolute(), Path.cwd())
