"""Measures, scores and comparisons."""

from __future__ import annotations

import tempfile
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from pgdl.api.arguments import contenders_of, measures_with_settings, optional_path, several
from pgdl.evaluation.attempts import record_attempt
from pgdl.evaluation.contenders import Predictions, needs_models
from pgdl.evaluation.evaluating import evaluate
from pgdl.evaluation.running import RunOptions
from pgdl.reporting.statistics import SCORE, checked_statistics
from pgdl.reporting.writing import write_comparison
from pgdl.tasks.selection import scored_tasks
from pgdl_ingestion.files import InputError
from pgdl_ingestion.runner import KIT_BUDGET, Limits
from pgdl_ingestion.worker.entry import as_value
from pgdl_scoring.luck import NO_LUCK
from pgdl_scoring.verdicts import doubts, remarks

if TYPE_CHECKING:
    import pandas as pd


def measure(name: Any, model: Any, dataset: Any, **settings: Any) -> Any:
    """A measure of your own classifier, computed in this process: `pgdl.measure("gap_estimate", model, (x, y))`.

    `name` is a built-in measure's, perhaps with settings as in "fractal:batches=10", or your own function of
    `(model, dataset)`. A list of those gives a dict by name, and each gets the `settings` that it has.

    `model` is a PyTorch module, a Keras model, a fitted scikit-learn classifier, or a function from a batch to logits
    or probabilities. It is left as it was. `dataset` is the training data, as the model takes it: a pair of arrays, a
    DataFrame, a dataset of pairs or of dicts, a DataLoader, or `pgdl.Examples` of any of them.
    """
    from pgdl.models.measuring import Subject

    is_one = isinstance(name, str) or callable(name)
    calls = measures_with_settings([name] if is_one else name, settings)
    subject = Subject(model, dataset, [call for call in calls.values() if isinstance(call[0], str)])
    values = {
        label: subject.value(own, given) if isinstance(own, str) else as_value(subject.own_value(own, given))
        for label, (own, given) in calls.items()
    }
    for caution in subject.cautions:
        warnings.warn(caution, stacklevel=2)
    return next(iter(values.values())) if is_one else values


def score(
    values: Mapping[Any, float], task: str | None = None, data: str | Path | None = None, *, record: bool = True
) -> float:
    """The official score, from 0 to 1, of one value per model id. `task` may be left out if there is only one.

    With `record=False` it is not counted as a look. That is for simulations, not for trying measures.
    """
    tasks = scored_tasks(optional_path(data), [task] if task else [], models_needed=False)
    if len(tasks) > 1:
        raise InputError(f"Name a task: {', '.join(found.name for found in tasks)}.")
    reference = tasks[0].reference
    aligned = Predictions("values", {reference.task: values}).entry(reference).values
    if record and aligned is not None:
        record_attempt(reference, "values", None, {}, aligned)
    for caution in filter(None, [reference.caveat, *(doubt.in_python for doubt in reference.doubts)]):
        warnings.warn(caution, stacklevel=2)
    return reference.score(aligned) or 0.0


def compare(
    submissions: Iterable[Any] | Mapping[str, Any],
    data: str | Path | None = None,
    tasks: Sequence[str] = (),
    *,
    baseline: str | Literal[False] | None = None,
    test_size: int | None = None,
    budget: float | None = KIT_BUDGET,
    jobs: int = 1,
    record: bool = True,
    framework: str | None = None,
    out: str | Path | None = None,
    published: bool = False,
    luck: bool = True,
    tex: str | Sequence[str] = SCORE,
) -> pd.DataFrame:
    """The rows of comparison.csv.

    A submission is a measure's name, a folder, a zip, a folder of .predict files or a function.
    In a mapping from labels to
    submissions it may also be the values themselves, as {task: {model id: value}}. With `record=False` these looks
    count in this comparison, and in no later one. With `out`, all files of `pgdl compare` are written there.
    """
    from pgdl_scoring.tables import comparison_frame

    contenders, statistics = contenders_of(submissions, framework), checked_statistics(several(tex))
    chosen = scored_tasks(optional_path(data), several(tasks), test_size, needs_models(contenders))
    options = RunOptions(limits=Limits(budget or np.inf), jobs=jobs)
    with tempfile.TemporaryDirectory() as scratch:
        folder = optional_path(out) or Path(scratch)
        evaluation = evaluate(
            contenders,
            chosen,
            folder,
            options,
            baseline or None,
            None if luck else NO_LUCK,
            record=record,
            add_baseline=baseline is not False,
        )
    if out is not None and evaluation.comparisons:
        write_comparison(folder, evaluation, published, statistics)
    if evaluation.unscored:
        name, task = evaluation.unscored[0]
        raise InputError(f"{name} failed on {task}; the causes are printed above. Finished values are cached.")
    for reason in [*evaluation.reasons, *(doubt.in_python for doubt in doubts(evaluation.comparisons))]:
        warnings.warn(reason, stacklevel=2)
    if evaluation.skipped and not evaluation.comparisons:
        raise InputError(evaluation.reasons[0])
    frame = comparison_frame(evaluation.comparisons)
    frame.attrs["notes"] = remarks(evaluation.comparisons)
    return frame
