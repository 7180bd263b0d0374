"""A task's models, data and values, to look at."""

from __future__ import annotations

import tempfile
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from pgdl.api.arguments import checked_framework, contenders_of, optional_path, several
from pgdl.studies.computing import Computer
from pgdl.studies.contenders import line_up, variant_name
from pgdl.studies.functions import forget
from pgdl.studies.running import RunOptions
from pgdl.tasks.selection import ScoredTask, scored_tasks
from pgdl_ingestion.files import InputError
from pgdl_ingestion.frameworks import TENSORFLOW, TORCH, TORCH_IS_MISSING
from pgdl_ingestion.runner import Limits
from pgdl_ingestion.worker.backend import Backend, load_backend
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


def _backend(framework: str) -> Backend:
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
    jobs: int = 1,
) -> pd.DataFrame:
    """Compute measures for every model of a task, without scoring them or counting a try.

    Parameters
    ----------
    measures : list or dict
        Whatever `compare` takes.
    data : str or Path, optional
        The folder of tasks. By default it is `public_data/`, or else the demo that came with pgdl.
    tasks : list of str, optional
        Only these tasks. By default, all that are not set aside.
    framework : {"tensorflow", "torch"}, optional
        Whose model and dataset a function gets. By default, what `FRAMEWORK` says beside it, or else TensorFlow's.
    jobs : int, default 1
        The number of worker processes.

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

    given, chosen = contenders_of(measures, framework), scored_tasks(optional_path(data), several(tasks))
    contenders = line_up(given, None, has_models=False)[0]
    if isinstance(measures, Mapping):  # the user's own labels, without the settings
        contenders = [
            replace(contender, name=str(label)) for contender, label in zip(contenders, measures, strict=True)
        ]
    tables = [models_frame(task.reference) for task in chosen]
    if taken := {contender.name for contender in contenders} & {"task", *(name for table in tables for name in table)}:
        raise InputError(f"{list_names(taken)} is a column of the task already. Give the measure another name.")
    with tempfile.TemporaryDirectory() as out:
        computer = Computer(contenders, chosen, Path(out), RunOptions(limits=Limits(np.inf), jobs=jobs))
        try:
            for contender in contenders:
                computer.compute(contender)
                if failed := [task.name for task in chosen if task.name not in computer.entries[contender.name]]:
                    raise InputError(f"{contender.name} failed on {failed[0]}; the causes are printed above.")
            forget(contenders)
        except KeyboardInterrupt:
            warnings.warn("Interrupted: unfinished values are NaN. Call it again to go on.", stacklevel=2)
    parts = [
        pd.DataFrame(_columns(computer, index, task), table.index, dtype=float)
        for index, (task, table) in enumerate(zip(chosen, tables, strict=True))
    ]
    frame = (
        pd.concat([pd.concat(tables), pd.concat(parts)], axis=1)
        if len(chosen) == 1
        else _of_several(chosen, tables, parts)
    )
    frame.attrs[ORIGIN] = {
        "data": None if data is None else str(Path(data).expanduser().absolute()),
        "tasks": [task.name for task in chosen],
        "hyperparameters": list(dict.fromkeys(name for table in tables for name in table.columns[:-3])),
        "test_size": chosen[0].reference.test_size if len(chosen) == 1 else None,
    }
    return frame


def _of_several(
    tasks: Sequence[ScoredTask], tables: Sequence[pd.DataFrame], parts: Sequence[pd.DataFrame]
) -> pd.DataFrame:
    import pandas as pd

    frame = pd.concat(
        pd.concat(pair, axis=1).assign(task=task.name) for task, *pair in zip(tasks, tables, parts, strict=True)
    )
    first = ["task", *dict.fromkeys(name for table in tables for name in table.columns[:-3]), *tables[0].columns[-3:]]
    return frame[[*first, *(name for name in frame if name not in first)]]


def _columns(computer: Computer, index: int, task: ScoredTask) -> dict[str, Any]:
    columns: dict[str, Any] = {}
    for name, entries in computer.entries.items():
        if task.name in entries:
            columns |= {entry.submission: entry.values for entry in entries[task.name].values()}
        elif name in computer.runs:
            run = computer.runs[name][index]
            for key in run.variants or [None]:  # type: ignore[list-item]
                finished = run.predictions(key)
                columns[variant_name(name, key)] = [finished.get(model, np.nan) for model in task.reference.models]
        else:
            columns[name] = np.nan
    return columns
