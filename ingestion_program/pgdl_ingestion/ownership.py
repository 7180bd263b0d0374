"""Whose predictions a folder holds, so that it never holds those of two submissions."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

from .files import InputError, read_json, write_json
from .submission import Submission
from .tasks import Task

FORMAT_VERSION = 1
OWNER_FILE = "owner.json"
_SCORE_FILES = ("scores.txt", "scores.json", "scores.html")


@dataclass(frozen=True)
class Origin:
    """Where a submission or a task lay, and what it held. One that was edited or moved, but not both, is the same."""

    place: str | None
    digest: str | None = None

    def is_same(self, other: Origin) -> bool:
        return (self.place or False) == other.place or (self.digest or False) == other.digest


def origin_of(task: Task | None, gaps_digest: str | None = None) -> Origin:
    return Origin(None if task is None else str(task.folder.resolve()), gaps_digest)


@dataclass(frozen=True)
class Owner:
    submission: Origin
    tasks: Mapping[str, Origin]

    @classmethod
    def of(cls, submission: Submission, tasks: Mapping[str, Origin]) -> Owner:
        return cls(Origin(submission.source, submission.digest), tasks)

    def other_tasks(self, tasks: Mapping[str, Origin]) -> list[str]:
        """Those of `tasks` whose name stands for another task here."""
        return [name for name, origin in tasks.items() if name in self.tasks and not origin.is_same(self.tasks[name])]


def read_owner(folder: Path) -> Owner | None:
    path = folder / OWNER_FILE
    if not path.exists():
        return None
    try:
        record = read_json(path)
        return Owner(Origin(**record["submission"]), {name: Origin(**task) for name, task in record["tasks"].items()})
    except (InputError, AttributeError, KeyError, TypeError):
        raise InputError(f"{path}: this record of whose predictions these are is damaged. Delete it.") from None


def claim(folder: Path, owner: Owner, vouched_for: Mapping[str, Origin] | None = None) -> None:
    """Makes the folder `owner`'s. Predictions that are not its own move into earlier/, and the console says so.

    A folder from version 0.1 has no record. There, only those of the tasks `vouched_for` count as its own.
    """
    before, tasks = read_owner(folder), dict(owner.tasks)
    if before is None:
        own = set(vouched_for or {})
        tasks = {**(vouched_for or {}), **tasks}
    elif before.submission.digest == owner.submission.digest:
        own = set(before.tasks) - set(before.other_tasks(tasks))
        tasks = {**before.tasks, **tasks}
    else:  # a rerun after an edit replaces its predictions, as anyone would expect
        edited = before.submission.is_same(owner.submission)
        own = set(tasks) - set(before.other_tasks(tasks)) if edited else set()
    if foreign := sorted(path for path in folder.glob("[!.]*.predict") if path.stem not in own):
        earlier = next(path for n in itertools.count(1) if not (path := folder / "earlier" / str(n)).exists())
        earlier.mkdir(parents=True)
        for path in [*foreign, *(folder / name for name in (*_SCORE_FILES, OWNER_FILE))]:
            if path.exists():
                path.rename(earlier / path.name)
        names = ", ".join(path.name for path in foreign)
        print(f"Moved {names} to {earlier}: not known to come from this code and data.", file=sys.stderr)
    write_json(folder / OWNER_FILE, {"format_version": FORMAT_VERSION, **asdict(Owner(owner.submission, tasks))})
