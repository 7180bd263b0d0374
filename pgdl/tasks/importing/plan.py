"""What a table of checkpoints asks to be imported. Reading it needs no TensorFlow, so its faults show at once."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pgdl.tables.choices import Choices
from pgdl.tables.columns import listing
from pgdl.tables.numbers import blanks, is_empty
from pgdl.tables.runs import Runs, open_table
from pgdl_ingestion.files import InputError, require_content
from pgdl_scoring.design import arrange
from pgdl_scoring.files import ScoringError
from pgdl_scoring.reference import LEAST_RUNS

OTHER_WAY = (
    "Any model that you can load yourself needs no import: see `pgdl compare --table FILE --load study.py:load`."
)


@dataclass(frozen=True)
class PlannedRun:
    number: int  # its place in the table, from 0, and its model's id
    checkpoint: Path
    initial: Path | None
    hyperparameters: dict[str, object]
    accuracies: dict[str, float]  # those that the table gives
    row: dict[str, object]  # all of its cells, for a function that builds its model


@dataclass(frozen=True)
class Plan:
    runs: list[PlannedRun]
    bins: dict[str, int]
    test_size: int | None
    notes: list[str]


def require_task_name(name: str) -> None:
    if not name.isprintable() or not re.fullmatch(r"\w[^/\\,]{0,99}", name) or name == "average":
        raise InputError(f"{name!r} cannot name a task. Start with a letter, use no slash or comma, and not 'average'.")


def read_plan(table: Path, choices: Choices, has_test_set: bool) -> Plan:
    runs = Runs(open_table(table, choices), choices)
    sheet, column, initial_column = runs.sheet, runs.take("checkpoint"), runs.take("initial_checkpoint")
    if column is None:
        raise sheet.fault(f"has no column checkpoint. Name yours with --checkpoint. {listing(sheet)}")
    given = {role: values for role in ("train_acc", "test_acc") if (values := runs.shares(role)) is not None}
    if "test_acc" not in given and not has_test_set:
        raise sheet.fault(
            "has no column test_acc. Add it, name yours with --test-acc, or give the examples with --test"
        )
    missing = {column: np.array([is_empty(cell) for cell in sheet.columns[column]])}
    runs.leave_out_failed(missing | {role: np.isnan(values) for role, values in given.items()})
    if len(runs.kept) < LEAST_RUNS:
        raise sheet.fault(f"has {len(runs.kept)} finished runs, and a task needs {LEAST_RUNS} or more. Add more")
    test_size, hyperparameters = runs.test_size(), runs.hyperparameters()
    try:
        arrange(hyperparameters, len(runs.kept), runs.bins())
    except ScoringError as error:
        raise sheet.fault(str(error)) from None

    def path_in(name: str, run: int) -> Path:
        cell = sheet.columns[name][run]
        path = table.parent / Path(cell).expanduser()
        path = path if path.exists() else table.parent / cell.replace("\\", "/")  # from Windows
        if not path.is_file():
            cause = "is a folder. Save the model as one file" if path.is_dir() else "is not there. Correct the path"
            advice = f". {OTHER_WAY[:-1]}" if path.is_dir() else ""
            raise sheet.fault(f"{path} {cause}, or empty the cell if the run failed{advice}", run)
        require_content(path)
        return path

    cells = {name: runs.settings(name) for name in sheet.columns}
    absent = {name: blanks(own[run] for run in runs.kept) for name, own in sheet.columns.items()}
    planned: dict[Path, PlannedRun] = {}
    for place, run in enumerate(runs.kept):
        if (checkpoint := path_in(column, run)).resolve() in planned:
            raise sheet.fault(f"{checkpoint} stands in an earlier row too. Give each run its own checkpoint", run)
        planned[checkpoint.resolve()] = PlannedRun(
            run,
            checkpoint,
            path_in(initial_column, run)
            if initial_column and not is_empty(sheet.columns[initial_column][run])
            else None,
            {name: values[place] for name, values in hyperparameters.items()},
            {role: float(values[run]) for role, values in given.items()},
            {name: None if values[place] in absent[name] else values[place] for name, values in cells.items()},
        )
    return Plan(list(planned.values()), runs.bins(), test_size, runs.notes())
