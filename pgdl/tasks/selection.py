"""Decides which of a data folder's tasks a command works on."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from pgdl.resources import DEMO_DATA, DEMO_TASK, default_data, state_folder
from pgdl_ingestion.files import InputError, write_json
from pgdl_ingestion.tasks import Study, Task, find_tasks, match_name
from pgdl_scoring.assessment import Entry
from pgdl_scoring.files import list_names
from pgdl_scoring.predictions import align
from pgdl_scoring.reference import Reference, find_references, read_reference


@dataclass(frozen=True)
class ScoredTask:
    """A task, chosen and read. Everything below the commands and the API takes this, and looks nothing up again."""

    reference: Reference
    inputs: Task | None  # None: the gaps are here, and the models are not
    entries = ()  # a table's may hold values of measures

    @property
    def name(self) -> str:
        return self.reference.task

    @property
    def study(self) -> Study | None:
        return self.inputs.study if self.inputs else None

    def scored(self, computed: Mapping[str, Mapping[str, Any]]) -> tuple[Reference, list[Entry]]:
        """From each measure's values by model."""
        return self.reference, [Entry(name, align(own, self.reference, name)) for name, own in computed.items()]


def choose_names(present: Sequence[str], named: Sequence[str]) -> list[str]:
    """The named tasks. Without names: all but those set aside, and the demo only if it is alone."""
    if named:
        chosen = {match_name(name, present) for name in named}
        return [name for name in present if name in chosen]
    aside = tasks_set_aside() & set(present)
    if aside:
        print(f"Set aside, so left out unless named with --task: {list_names(aside)}", file=sys.stderr)
    kept = [name for name in present if name not in aside]
    if not kept:
        raise InputError("Every task here is set aside. Name one with --task, or run `pgdl data restore TASK`.")
    return [name for name in kept if name != DEMO_TASK] or kept


def input_tasks(data: Path | None, named: Sequence[str]) -> list[Task]:
    """For work that needs no gaps."""
    return _choose(find_tasks(data or default_data()), data, named)


def scored_tasks(
    data: Path | None, named: Sequence[str], test_size: int | None = None, models_needed: bool = True
) -> list[ScoredTask]:
    """Reads the reference data first, so that a fault in it shows before hours of computing."""
    folder = data or default_data()
    if present := find_tasks(folder) if models_needed else tasks_in(folder):
        return [ScoredTask(reference_for(task, test_size), task) for task in _choose(present, data, named)]
    paths = find_references(folder)
    return [
        ScoredTask(read_reference(paths[name], test_size, any_design=True), None)
        for name in choose_names(list(paths), named)
    ]


def tasks_in(data: Path) -> list[Task]:
    """As `find_tasks`, where a folder without any is no fault."""
    try:
        return find_tasks(data)
    except InputError:
        if not data.is_dir():
            raise
        return []


def _choose(found: Sequence[Task], data: Path | None, named: Sequence[str]) -> list[Task]:
    present = {task.name: task for task in found}
    if data is None and DEMO_TASK in named and DEMO_TASK not in present:  # installed: the demo lies in the package
        present |= {task.name: task for task in find_tasks(DEMO_DATA) if task.name == DEMO_TASK}
    return [present[name] for name in choose_names(list(present), named)]


def reference_path(task: Task) -> Path:
    beside = task.folder.parent.parent / "reference_data" / task.name / "model_configs.json"
    inside = task.folder / "model_configs.json"
    return inside if inside.is_file() and not beside.is_file() else beside


def reference_for(task: Task, test_size: int | None = None) -> Reference:
    task.require_parts()
    path = reference_path(task)
    if not path.is_file():
        raise InputError(f"{path}: missing, so {task.name} cannot be scored. Restore it, or choose others with --task.")
    reference = read_reference(path, test_size, any_design=True)
    if absent := set(reference.models) - set(task.models):
        raise InputError(f"{task.folder}: lacks {list_names(absent)}, which {path.name} lists. Restore the models.")
    if unlisted := set(task.models) - set(reference.models):
        raise InputError(f"{path}: does not list {list_names(unlisted)}. Add the entries, or remove the models.")
    return reference


FORMAT_VERSION = 1


def tasks_set_aside() -> set[str]:
    return {unquote(path.stem) for path in (state_folder() / "aside").glob("[!.]*.json")}


def set_aside(task: str, aside: bool = True) -> None:
    path = state_folder() / "aside" / f"{quote(task, safe='')}.json"
    if aside:
        write_json(path, {"format_version": FORMAT_VERSION, "task": task})
    else:
        path.unlink(missing_ok=True)
