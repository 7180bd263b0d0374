"""The Python API, for notebooks. Importing it starts no TensorFlow."""

from __future__ import annotations

import sys
import tempfile
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from pgdl.evaluation._attempts import record_attempt
from pgdl.evaluation._contenders import Contender, Predictions, find_contender, needs_models
from pgdl.evaluation._evaluating import evaluate, evaluate_entries, write_comparison
from pgdl.evaluation._running import RunOptions
from pgdl.tasks._selection import scored_tasks
from pgdl_ingestion.files import InputError
from pgdl_ingestion.runner import KIT_BUDGET, Limits
from pgdl_scoring._design import ALL_COLUMNS

if TYPE_CHECKING:
    import pandas as pd


def measure(name: str, model: Any, dataset: Any, **settings: Any) -> float:
    """A built-in measure of a Keras or PyTorch classifier, computed in this process.

    `dataset` is the training data, as the model takes it: a pair of arrays or tensors, a tf.data.Dataset, batched or
    not, or PyTorch's Dataset or DataLoader.
    """
    from pgdl.models._measuring import measure_model

    return measure_model(name, model, dataset, settings)


def score(
    values: Mapping[Any, float], task: str | None = None, data: str | Path | None = None, *, record: bool = True
) -> float:
    """The official score, from 0 to 1, of one value per model id. `task` may be left out if there is only one.

    With `record=False` it is not counted as a look. That is for simulations, not for trying measures.
    """
    tasks = scored_tasks(_path(data), [task] if task else [], models_needed=False)
    if len(tasks) > 1:
        raise InputError(f"Name a task: {', '.join(found.name for found in tasks)}.")
    reference = tasks[0].reference
    aligned = Predictions("values", {reference.task: values}).entry(reference).values
    if record and aligned is not None:
        record_attempt(reference, "values", None, {}, aligned)
    if reference.caveat:
        warnings.warn(reference.caveat, stacklevel=2)
    return reference.score(aligned) or 0.0


def compare(
    submissions: Iterable[str | Path] | Mapping[str, Any],
    data: str | Path | None = None,
    tasks: Sequence[str] = (),
    *,
    baseline: str | None = None,
    test_size: int | None = None,
    budget: float | None = KIT_BUDGET,
    jobs: int = 1,
    record: bool = True,
) -> pd.DataFrame:
    """The rows of comparison.csv.

    A submission is a measure's name, a folder, a zip or a folder of .predict files. In a mapping from labels to
    submissions it may also be the values themselves, as {task: {model id: value}}. With `record=False` these looks
    count in this comparison, and in no later one.
    """
    from pgdl_scoring.tables import comparison_frame

    contenders: list[Contender]
    if isinstance(submissions, Mapping):
        contenders = [
            Predictions(label, item) if isinstance(item, Mapping) else replace(find_contender(item, {}), name=label)
            for label, item in submissions.items()
        ]
    else:
        contenders = [find_contender(item, {}) for item in _several(submissions)]
    chosen = scored_tasks(_path(data), _several(tasks), test_size, needs_models(contenders))
    options = RunOptions(limits=Limits(budget or np.inf), jobs=jobs)
    with tempfile.TemporaryDirectory() as out:
        evaluation = evaluate(contenders, chosen, Path(out), options, baseline, record=record)
    if evaluation.unscored:
        name, task = evaluation.unscored[0]
        raise InputError(f"{name} failed on {task}; the causes are printed above. Finished values are cached.")
    return comparison_frame(evaluation.comparisons)


def compare_table(
    frame: pd.DataFrame | str | Path,
    measures: Sequence[str],
    *,
    hyperparameters: Sequence[str] | None = None,
    train_acc: str | None = None,
    test_acc: str | None = None,
    gap: str | None = None,
    test_size: int | None = None,
    bins: int | Mapping[str, int] | None = None,
    baseline: str | None = None,
    out: str | Path | None = None,
    record: bool = True,
) -> pd.DataFrame:
    """The rows of comparison.csv, for a table with one row per run: a DataFrame, or the path of a file.

    The keyword arguments name columns where the usual names do not serve. With `out`, the CSV files and the report
    are written there. What each column was taken as is printed, and kept in the result's `attrs["notes"]`.
    """
    from pgdl.tables._runs import Choices, open_table
    from pgdl.tables._sheet import sheet_of
    from pgdl.tables._study import read_study
    from pgdl_scoring.tables import comparison_frame

    if test_size is not None and test_size < 1:
        raise InputError("test_size is the number of test examples, and must be 1 or more.")
    choices = Choices(
        {"train_acc": train_acc, "test_acc": test_acc, "gap": gap},
        None if hyperparameters is None else _several(hyperparameters),
        {ALL_COLUMNS: bins} if isinstance(bins, int) else bins or {},
        test_size,
    )
    if isinstance(frame, str | Path):
        name, sheet = Path(frame).stem, open_table(Path(frame).expanduser(), choices, _several(measures))
    else:
        name, sheet = "table", sheet_of(frame, "The table")
    reference, entries = read_study(sheet, name, _several(measures), choices)
    notes = [*reference.notes, *filter(None, [reference.caveat])]
    print("\n".join(notes), file=sys.stderr)
    evaluation = evaluate_entries(reference, entries, baseline, record=record)
    if out is not None:
        write_comparison(Path(out).expanduser(), evaluation)
    result = comparison_frame(evaluation.comparisons)
    result.attrs["notes"] = notes
    return result


def _path(data: str | Path | None) -> Path | None:
    return None if data is None else Path(data).expanduser()


def _several(items: Any) -> list[Any]:
    return [items] if isinstance(items, str | Path) else list(items)
