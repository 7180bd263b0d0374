"""A task's models, data and values, to look at."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pgdl.api.arguments import checked_framework, contenders_of, optional_path
from pgdl.api.request import Request
from pgdl.studies.contenders import line_up
from pgdl.studies.evaluating import Evaluation
from pgdl.tasks.selection import ScoredTask, scored_tasks
from pgdl_ingestion.files import InputError
from pgdl_ingestion.frameworks import TENSORFLOW, TORCH, TORCH_IS_MISSING
from pgdl_ingestion.worker.backend import load_backend
from pgdl_scoring.files import list_names, model_name

if TYPE_CHECKING:
    import pandas as pd

ORIGIN = "pgdl"  # the key in a frame's attrs that says what `values` made it from


class LoadedTask:
    def __init__(self, task: ScoredTask) -> None:
        assert task.inputs is not None
        self.name, self.models = task.name, list(task.reference.models)
        self._reference, self._inputs = task.reference, task.inputs
        self._datasets: dict[str, Any] = {}

    def __repr__(self) -> str:
        return f"<task {self.name}: {len(self.models)} models>"

    @property
    def table(self) -> pd.DataFrame:
        """A row per model, by its name: the hyperparameters, train_acc, test_acc and gap."""
        from pgdl_scoring.tables import models_frame

        return models_frame(self._reference)

    def model(self, name: str | int, framework: str = TENSORFLOW) -> Any:
        """A new copy, as a submission gets it."""
        if model_name(name) not in self.models:
            raise InputError(f"{self.name} has no {model_name(name)}. Choose from: {list_names(self.models)}.")
        model, warning = _backend(framework).load_model(self._inputs.folder / model_name(name))
        if warning:
            warnings.warn(warning, stacklevel=2)
        return model

    def dataset(self, framework: str = TENSORFLOW) -> Any:
        """The training data. It is the same object each time, so that a measure keeps its per-task work."""
        framework = checked_framework(framework)
        if framework not in self._datasets:
            self._datasets[framework] = _backend(framework).load_dataset(list(self._inputs.shards))
        return self._datasets[framework]


def _backend(framework: str) -> Any:
    try:
        return load_backend(checked_framework(framework))
    except ModuleNotFoundError as error:
        if error.name != TORCH:
            raise
        raise InputError(f"This needs PyTorch. {TORCH_IS_MISSING}") from None


def load_task(name: str | None = None, data: str | Path | None = None) -> LoadedTask:
    """Open a task, to look at its models and data.

    Parameters
    ----------
    name : str, optional
        The task's name. It may be left out if there is only one.
    data : str or Path, optional
        The folder of tasks. By default it is `public_data/`, or else the demo that came with pgdl.

    Returns
    -------
    LoadedTask
        Its `table` has each model's hyperparameters, accuracies and gap. `model(name)` loads a model, and `dataset()`
        the training data. Both take `framework="torch"`.

    Examples
    --------
    >>> task = pgdl.load_task("fashion_demo")
    >>> list(task.table.columns[-3:])
    ['train_acc', 'test_acc', 'gap']
    >>> model, dataset = task.model("model_0"), task.dataset()
    """
    task, *others = scored_tasks(optional_path(data), [name] if name else [])
    if others:
        raise InputError(f"Name a task: {list_names(found.name for found in [task, *others])}.")
    return LoadedTask(task)


def values(
    measures: Iterable[Any] | Mapping[str, Any],
    data: str | Path | None = None,
    tasks: Sequence[str] = (),
    *,
    framework: str | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Compute measures for every model of a task or a table, without scoring them or counting a try.

    Parameters
    ----------
    measures : list or dict
        Whatever `compare` takes.
    data, tasks, framework : optional
        As for `compare`.
    **options
        `table` and `load`, in place of tasks, and others of `compare_table`, such as `jobs`. There is no `budget`
        unless you give one.

    Returns
    -------
    DataFrame
        A row per model, with the columns of the task's `table` and one for each measure. With several tasks, `task`
        comes first. After an interrupt, unfinished values are NaN, and a second call goes on from there.

    Examples
    --------
    >>> frame = pgdl.values({"size": lambda model, dataset: model.count_params()}, tasks=["fashion_demo"])
    >>> list(frame.columns[-2:])
    ['gap', 'size']
    """
    import pandas as pd

    from pgdl_scoring.tables import models_frame

    request, contenders = (
        Request(data, tasks, budget=options.pop("budget", None), **options),
        contenders_of(measures, framework),
    )
    if not isinstance(measures, Mapping):  # the user's own labels stay without the settings
        contenders = line_up(contenders)
    chosen = request.scored(contenders)
    tables = [models_frame(task.reference).loc[list(task.study.rows) if task.study else slice(None)] for task in chosen]
    settings = list(dict.fromkeys(name for table in tables for name in table.columns[:-3]))
    first = ["task"] * (len(chosen) > 1) + [*settings, *tables[0].columns[-3:]]
    if taken := {contender.name for contender in contenders} & {"task", *first}:
        raise InputError(f"{list_names(taken)} is a column of the task already. Give the measure another name.")
    with request.folder() as out:
        evaluation = Evaluation(contenders, chosen, out, request.options)
        try:
            evaluation.compute()
            if failed := [names for names, run in evaluation.runs.items() if not run.complete]:
                raise InputError(f"{' failed on '.join(failed[0])}; the causes are printed above.")
        except KeyboardInterrupt:
            warnings.warn("Interrupted: unfinished values are NaN. Call it again to go on.", stacklevel=2)
    parts = []
    for task, table in zip(chosen, tables, strict=True):
        columns = {own.name: own.values for own in evaluation.columns(task)}
        part = pd.DataFrame(columns, table.index).apply(pd.to_numeric, errors="coerce").astype(float)
        parts.append(pd.concat([table, part], axis=1).assign(**{"task": task.name} if chosen[1:] else {}))
    frame = pd.concat(parts)
    frame = frame[[*first, *(name for name in frame if name not in first)]]
    frame.attrs[ORIGIN] = {
        "tasks": [task.name for task in chosen],
        "hyperparameters": settings,
        "test_size": chosen[0].reference.test_size if len(chosen) == 1 else request.test_size,
    }
    if request.table is None:
        frame.attrs[ORIGIN]["data"] = None if data is None else str(Path(data).expanduser().absolute())
    else:
        frame.attrs[ORIGIN] |= {"gap": "gap", "bins": request.bins}
    return frame
