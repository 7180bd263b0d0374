"""Which tasks are here, which can be fetched, and which are set aside."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from pgdl.tasks.official import ARCHIVE_GIGABYTES, OFFICIAL_TASKS
from pgdl.tasks.publishing import staging_path
from pgdl.tasks.selection import reference_path, set_aside, tasks_in, tasks_set_aside
from pgdl_ingestion.files import InputError
from pgdl_ingestion.tasks import match_name


class Listing(NamedTuple):
    task: str
    state: str
    about: str
    download: str
    models: int


def inventory(data: Path) -> list[Listing]:
    aside, listings = tasks_set_aside(), {}
    for task in tasks_in(data):
        notes = {"here": True, "no reference data": not reference_path(task).exists(), "set aside": task.name in aside}
        about = OFFICIAL_TASKS[task.name].description if task.name in OFFICIAL_TASKS else ""
        listings[task.name] = Listing(task.name, ", ".join(filter(notes.get, notes)), about, "", len(task.models))
    for name, official in OFFICIAL_TASKS.items():
        state = "partly fetched" if staging_path(data, name).exists() else "can be fetched"
        archive = f"part of {official.archive}, {ARCHIVE_GIGABYTES[official.archive]} GB"
        listings.setdefault(name, Listing(name, state, official.description, archive, official.models))
    return list(listings.values())


def put_aside(names: Sequence[str], data: Path) -> list[str]:
    """An official task can be set aside before it is fetched."""
    known = list(dict.fromkeys([*(task.name for task in tasks_in(data)), *OFFICIAL_TASKS]))
    return _mark(names, known, aside=True)


def put_back(names: Sequence[str]) -> list[str]:
    if not (aside := sorted(tasks_set_aside())):
        raise InputError("No task is set aside. `pgdl data list` shows each task's state.")
    return _mark(names, aside, aside=False)


def _mark(names: Sequence[str], known: Sequence[str], aside: bool) -> list[str]:
    tasks = [match_name(name, known) for name in names]
    for task in tasks:
        set_aside(task, aside)
    return tasks
