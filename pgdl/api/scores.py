"""Measures, scores and comparisons."""

from __future__ import annotations

import tempfile
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from pgdl.api.arguments import contenders_of, measures_with_settings, optional_path, several
from pgdl.reports.statistics import SCORE, checked_statistics
from pgdl.reports.writing import write_comparison
from pgdl.studies.attempts import record_attempt
from pgdl.studies.contenders import Predictions, needs_models
from pgdl.studies.evaluating import evaluate
from pgdl.studies.running import RunOptions
from pgdl.tasks.selection import scored_tasks
from pgdl_ingestion.files import InputError
from pgdl_ingestion.runner import KIT_BUDGET, Limits
from pgdl_ingestion.worker.entry import as_value
from pgdl_scoring.luck import NO_LUCK
from pgdl_scoring.verdicts import doubts, remarks

if TYPE_CHECKING:
    import pandas as pd


def measure(name: Any, model: Any, dataset: Any, **settings: Any) -> Any:
    """Compute a measure of your own classifier, in this process.

    Parameters
    ----------
    name : str, callable or list
        A built-in measure, perhaps with settings as in "fractal:batches=10", or your own function of
        `(model, dataset)`. A list of them reads the data once.
    model : object
        A PyTorch module, a Keras model, a fitted scikit-learn classifier, or a function from a batch to logits or
        probabilities. It is left as it was.
    dataset : object
        The training data, as the model takes it: a pair of arrays, a DataFrame, a dataset of pairs or of dicts, a
        DataLoader, or `pgdl.Examples` of any of them.
    **settings
        Keyword arguments for the measure. In a list, each measure gets those that it has.

    Returns
    -------
    float or dict
        The value. `classical` and `heavy_tails` give a dict of values, and a list of measures gives a dict by name.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from sklearn.svm import SVC
    >>> x, y = load_digits(return_X_y=True)
    >>> model = SVC().fit(x, y)
    >>> round(pgdl.measure("train_error", model, (x, y)), 3)
    0.003
    """
    from pgdl.studies.measuring import ModelAndData

    is_one = isinstance(name, str) or callable(name)
    calls = measures_with_settings([name] if is_one else name, settings)
    pair = ModelAndData(model, dataset, [call for call in calls.values() if isinstance(call[0], str)])
    values = {
        label: pair.value(own, given) if isinstance(own, str) else as_value(pair.own_value(own, given))
        for label, (own, given) in calls.items()
    }
    for caution in pair.cautions:
        warnings.warn(caution, stacklevel=2)
    return next(iter(values.values())) if is_one else values


def score(
    values: Mapping[Any, float], task: str | None = None, data: str | Path | None = None, *, record: bool = True
) -> float:
    """Score one value per model against a task's gaps.

    Parameters
    ----------
    values : dict
        A number for each model, by its name or id.
    task : str, optional
        The task's name. It may be left out if there is only one.
    data : str or Path, optional
        The folder of tasks. By default it is `public_data/`, or else the demo that came with pgdl.
    record : bool, default True
        Whether this counts among the tries on the task. Give False only in a simulation.

    Returns
    -------
    float
        The score, from 0 to 1.

    Examples
    --------
    >>> gaps = pgdl.load_task("fashion_demo").table["gap"]
    >>> pgdl.score(gaps.to_dict(), "fashion_demo", record=False)
    1.0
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
    """Score several measures on tasks, against luck and against a baseline.

    Parameters
    ----------
    submissions : list or dict
        Names of built-in measures, folders, zips, folders of .predict files, or functions of `(model, dataset)`. A dict
        gives each a label, and may also hold the values themselves, as `{task: {model: value}}`.
    data : str or Path, optional
        The folder of tasks. By default it is `public_data/`, or else the demo that came with pgdl.
    tasks : list of str, optional
        Only these tasks. By default, all that are not set aside.
    baseline : str or False, optional
        One of the submissions. By default `jacobian` is added as the baseline, and with False there is none.
    test_size : int, optional
        The number of test examples behind the accuracies. Intervals and sign errors need it.
    budget : float or None, default 300
        The seconds allowed per model, pooled over a task. None lifts the limit.
    jobs : int, default 1
        The number of worker processes.
    record : bool, default True
        Whether this counts among the tries on the task. Give False only in a simulation.
    framework : {"tensorflow", "torch"}, optional
        Whose model and dataset a function gets. By default, what `FRAMEWORK` says beside it, or else TensorFlow's.
    out : str or Path, optional
        A folder for the report and the other files of `pgdl compare`.
    published : bool, default False
        Whether the files also show the published scores, on the competition's tasks.
    luck : bool, default True
        With False, nothing is simulated, and the scores have no verdict.
    tex : str or list of str, default "score"
        What `comparison.tex` shows: "score", "tau", "granulated", "sign-error" or "all".

    Returns
    -------
    DataFrame
        The rows of `comparison.csv`: one for each measure and task.

    Examples
    --------
    >>> rows = pgdl.compare(["weight_norm"], tasks=["fashion_demo"], baseline=False)
    >>> rows[["submission", "task", "statistic"]]
        submission          task statistic
    0  weight_norm  fashion_demo  official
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
