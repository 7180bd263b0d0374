"""The Python API, for notebooks. Importing it starts no TensorFlow."""

from __future__ import annotations

import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from pgdl.evaluation._attempts import record_attempt
from pgdl.evaluation._contenders import Contender, Predictions, find_contender, needs_models
from pgdl.evaluation._evaluating import evaluate
from pgdl.evaluation._running import RunOptions
from pgdl.submissions._catalogue import measure_module
from pgdl.tasks._selection import scored_tasks
from pgdl_ingestion.files import InputError
from pgdl_ingestion.runner import KIT_BUDGET, Limits

if TYPE_CHECKING:
    import pandas as pd


def measure(name: str, model: Any, dataset: Any, **settings: Any) -> float:
    """A built-in measure of a Keras model that returns logits, computed in this process.

    `dataset` is the training data: an unbatched tf.data.Dataset of (input, integer label), or a pair of arrays.
    """
    import tensorflow as tf

    if isinstance(dataset, tuple | list):
        inputs, labels = np.asarray(dataset[0], np.float32), np.asarray(dataset[1])
        dataset = tf.data.Dataset.from_tensor_slices((inputs, labels))
    if np.size(next(iter(dataset))[1]) != 1:
        raise InputError("Each example needs one integer label. Unbatch the dataset, or take argmax of one-hot labels.")
    return float(measure_module(name).complexity(model, dataset, **settings))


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


def _path(data: str | Path | None) -> Path | None:
    return None if data is None else Path(data).expanduser()


def _several(items: Any) -> list[Any]:
    return [items] if isinstance(items, str | Path) else list(items)
