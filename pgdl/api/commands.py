"""The other commands' results, as DataFrames and figures."""

from __future__ import annotations

import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import MISSING, asdict, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pgdl.api.arguments import optional_path, several
from pgdl.evaluation import sweeping
from pgdl.evaluation.attempts import Attempt
from pgdl.evaluation.attempts import attempts as recorded_attempts
from pgdl.evaluation.running import RunOptions
from pgdl.resources import default_data
from pgdl.studies import paper
from pgdl.submissions import packing, trying
from pgdl.submissions.catalogue import CATALOGUE, SAMPLE
from pgdl.submissions.checking import Findings, check_zip
from pgdl.submissions.staging import stage
from pgdl.tasks.inventory import inventory
from pgdl.tasks.selection import input_tasks, scored_tasks
from pgdl_ingestion.environment import Runtime
from pgdl_ingestion.files import InputError, replacing
from pgdl_ingestion.runner import Limits

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

Place = str | Path


def _frame(rows: Iterable[Any], columns: Sequence[str] | None = None) -> pd.DataFrame:
    import pandas as pd

    return pd.DataFrame(list(rows), columns=columns)


def try_submission(
    submission: Place = SAMPLE, data: Place | None = None, task: str | None = None, models: Sequence[str] = ()
) -> pd.DataFrame:
    """As `pgdl try`: each model's value and seconds."""
    chosen = input_tasks(optional_path(data), [task] if task else [])[0]
    folders = trying.choose_models(chosen, several(models))
    trials = trying.try_models(stage(submission), chosen, folders, Runtime())
    if len(trials) < len(folders):
        raise InputError(f"{submission} failed on {folders[len(trials)].name}; the cause is printed above.")
    return _frame(trials)


def sweep(
    submission: Place,
    grid: Mapping[str, Sequence[Any]],
    data: Place | None = None,
    tasks: Sequence[str] = (),
    *,
    seeds: Sequence[int] = (),
    jobs: int = 1,
) -> pd.DataFrame:
    """A row per combination of settings and task, with the mean score and its spread across seeds."""
    staged, chosen = stage(submission), scored_tasks(optional_path(data), several(tasks))
    settings = sweeping.plan(list(grid.items()), staged.settings, seeds)
    with tempfile.TemporaryDirectory() as out:
        return _cells(
            sweeping.sweep(staged, settings, seeds, chosen, Path(out), RunOptions(jobs=jobs))[0],
            [task.name for task in chosen],
        )


def paper_table(
    data: Place | None = None, tasks: Sequence[str] = (), *, seeds: Sequence[int] = (0, 1, 2), jobs: int = 1
) -> pd.DataFrame:
    """The fractal paper's Table 1, laid out as `sweep` gives it."""
    chosen = scored_tasks(optional_path(data), several(tasks))
    with tempfile.TemporaryDirectory() as out:
        return _cells(
            paper.paper_table(chosen, {}, seeds, Path(out), RunOptions(jobs=jobs)).cells,
            [task.name for task in chosen],
        )


def _cells(cells: Sequence[sweeping.Cell], tasks: Sequence[str]) -> pd.DataFrame:
    """The score is NaN where a run failed."""
    return _frame(
        {**cell.settings, **({} if cell.variant is None else {"variant": cell.variant}), "task": task}
        | (
            {"score": cell.mean(task), "spread": cell.spread(task), "statistic": cell.rows[task][0].statistic}
            if task in cell.rows
            else {"score": float("nan")}
        )
        for cell in cells
        for task in tasks
    )


def attempts() -> pd.DataFrame:
    """The record that `pgdl history` lists, oldest first."""
    return _frame(
        map(asdict, recorded_attempts()), [field.name for field in fields(Attempt) if field.default is MISSING]
    )


def list_measures() -> pd.DataFrame:
    return _frame({"measure": name, **measure._asdict()} for name, measure in CATALOGUE.items())


def list_tasks(data: Place | None = None) -> pd.DataFrame:
    return _frame(inventory(optional_path(data) or default_data()))


def inspect_model(
    model: str | int | None = None, task: str | None = None, data: Place | None = None, **settings: Any
) -> tuple[float, Figure]:
    """The fractal measure of one model, and the figure of its pair counts and fits."""
    from pgdl.studies import figures, inspection

    chosen, name = inspection.choose_model(input_tasks(optional_path(data), [task] if task else []), model)
    value, radii, sets = inspection.inspect_model(chosen, name, settings)
    return value, figures.pair_count_fits(f"{chosen.name}, {name}: M = {value:.4f}", radii, sets)


def stats(
    accuracy: float = 0.5, test_size: int = 1000, tries: int = 10_000, precision: float = 0.01, confidence: float = 0.95
) -> dict[str, Any]:
    """The answers of `pgdl stats`, and its figure."""
    from pgdl.studies import figures, textbook

    if not (0 <= accuracy <= 1 and 0 < precision < 1 and 0 < confidence < 1 and min(test_size, tries) >= 1):
        raise InputError("Give shares between 0 and 1, and counts of 1 or more.")
    return {
        "sizes": textbook.sizes_for_precision(precision, confidence, accuracy),
        "intervals": textbook.accuracy_intervals(accuracy, test_size, confidence),
        "best_by_luck": textbook.expected_best(tries, test_size, accuracy),
        "figure": figures.simulations(*textbook.simulate(), textbook.COIN_FLIP_EXAMPLES),
    }


def pack(
    submission: Place = SAMPLE,
    output: Place = "submission.zip",
    *,
    select: str | None = None,
    data: Place | None = None,
) -> Path:
    staged, path = stage(submission), Path(output).expanduser()
    if select is not None:
        staged = packing.select(staged, select, input_tasks(optional_path(data), [])[0], Runtime())
    content = packing.pack(packing.without_file(staged, path))
    with replacing(path) as temporary:
        temporary.write_bytes(content)
    return path


def check(submission: Place = SAMPLE, data: Place | None = None, tasks: Sequence[str] = ()) -> Findings:
    """Its `problems` would fail on the platform, and its `notes` would not."""
    staged = stage(submission)
    is_ready = Path(submission).expanduser().is_file()  # a zip is checked as it is
    content = Path(submission).expanduser().read_bytes() if is_ready else packing.pack(staged)
    return check_zip(staged.name, content, input_tasks(optional_path(data), several(tasks)), Runtime(), Limits())
