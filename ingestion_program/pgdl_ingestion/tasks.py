"""A study is rows and a loader. A task is one such study, with its shards and models in natural order."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from .files import InputError, children

MODEL_FILES = ("config.json", "weights.hdf5", "weights_init.hdf5")


class Loader(NamedTuple):
    """Turns a row into a model and its training data: the user's function, or without one a task's own files."""

    shards: tuple[Path, ...] = ()
    function: Any = None  # its name in `file`, or the function itself
    file: Path | None = None
    directory: Path | None = None  # where it runs

    @property
    def is_task(self) -> bool:
        return self.function is None


@dataclass(frozen=True, eq=False)
class Study:
    name: str
    loader: Loader
    rows: Mapping[str, Any]  # by model: a table's cells, or the folder of a task's model
    train_accuracy: Mapping[str, float] = field(default_factory=dict)
    left_out: dict[str, Any] = field(default_factory=dict)  # the outcomes of those that do not load, or have diverged

    def files(self, model: str) -> list[Path]:
        """Of a task: all that the model and its training data are loaded from."""
        return [*self.loader.shards, *(self.rows[model] / name for name in MODEL_FILES)]


@dataclass(frozen=True)
class Task:
    name: str
    folder: Path
    shards: tuple[Path, ...]
    models: tuple[str, ...]

    @cached_property
    def study(self) -> Study:
        self.require_parts()
        return Study(self.name, Loader(self.shards), {model: self.folder / model for model in self.models})

    def require_parts(self) -> None:
        if not self.shards:
            raise InputError(f"{self.folder}: has no dataset_1/train/shard_*.tfrecord. Restore the training data.")
        if not self.models:
            raise InputError(f"{self.folder}: has no model_<id> folders. Restore the models.")


def find_tasks(data: Path) -> list[Task]:
    """`data` is an input_data folder, its parent, or one task's folder."""
    if not data.is_dir():
        cause = "is a file. Unpack it, and give the folder" if data.exists() else "no such folder. Check the path"
        raise InputError(f"{data}: {cause}.")
    # Links are not followed: input_data may point to a larger disk, with reference_data still beside the link.
    root = Path(os.path.abspath(data / "input_data" if (data / "input_data").is_dir() else data))
    folders = [root] if _is_task(root) else [folder for folder in children(root) if _is_task(folder)]
    if not folders:
        raise InputError(f"{data}: holds no tasks. Give the folder that has input_data/<task>/model_<id>/.")
    return [Task(folder.name, folder, find_shards(folder, "train"), _models(folder)) for folder in folders]


def select_tasks(tasks: Sequence[Task], names: Sequence[str]) -> list[Task]:
    """The named tasks, or all if there are no names."""
    chosen = {match_name(name, [task.name for task in tasks]) for name in names}
    return [task for task in tasks if task.name in chosen or not names]


def match_name(name: str, known: Sequence[str]) -> str:
    """The official tasks also answer to their numbers: 1 and task1 mean task1_v4."""
    numbered = {task: found[1] for task in known if (found := re.fullmatch(r"task([0-9]+)(_v[0-9]+)?", task))}
    matches = [name] if name in known else [task for task, n in numbered.items() if name in (n, f"task{n}")]
    if len(matches) != 1:
        raise InputError(f"There is no task {name!r}. Choose from: {', '.join(known)}.")
    return matches[0]


def find_shards(task_folder: Path, split: str) -> tuple[Path, ...]:
    folder = task_folder / "dataset_1" / split
    found = children(folder) if folder.is_dir() else []
    zipped = {path for path in found if path.match("shard_*.tfrecord.gz") and not path.with_suffix("").exists()}
    return tuple(path for path in found if path.match("shard_*.tfrecord") or path in zipped)


def _models(folder: Path) -> tuple[str, ...]:
    return tuple(path.name for path in children(folder) if path.name.startswith("model_") and path.is_dir())


def _is_task(folder: Path) -> bool:
    return folder.is_dir() and ((folder / "dataset_1").is_dir() or bool(_models(folder)))
