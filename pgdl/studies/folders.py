"""Gives each submission a folder of results that is its own."""

import itertools
import sys
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
from filelock import FileLock

from pgdl.studies.attempts import attempts, digest_of_values
from pgdl.studies.contenders import folder_name
from pgdl.tasks.selection import ScoredTask
from pgdl_ingestion.files import InputError
from pgdl_ingestion.ownership import OWNER_FILE, Origin, Owner, claim, origin_of, read_owner
from pgdl_ingestion.submission import Submission
from pgdl_scoring.files import in_natural_order, read_models
from pgdl_scoring.predictions import find_predictions


def own_folder(out: Path, submission: Submission, tasks: Sequence[ScoredTask], taken: Collection[Path]) -> Path:
    """OUT/<name>, or OUT/<name>_2 and so on if that holds another submission's results or another task's."""
    owner, name = Owner.of(submission, _origins(tasks)), folder_name(submission.name)
    with FileLock(out / ".lock"):
        for folder in itertools.chain([out / name], (out / f"{name}_{n}" for n in itertools.count(2))):
            before = read_owner(folder)
            is_own = before and before.submission.is_same(owner.submission) and not before.other_tasks(owner.tasks)
            if folder not in taken and (before is None or is_own):
                break
        claim(folder, owner, None if before else _recorded_as_own(folder, owner))
    if folder.name != name:
        print(f"{out / name} holds another submission's or task's results, so these go to {folder}", file=sys.stderr)
    return folder


def require_same_tasks(folder: Path, tasks: Sequence[ScoredTask]) -> None:
    """Predictions for one task must not be scored against another of the same name."""
    owner, origins = read_owner(folder), _origins(tasks)
    for name in owner.other_tasks(origins) if owner else ():
        if owner and (made_on := owner.tasks[name]).digest:  # ingestion.py never sees the gaps, so it cannot say
            raise InputError(
                f"{folder / name}.predict: was made on another task named {name}, with other gaps"
                f"{f' ({made_on.place})' if made_on.place else ''}. Give its --data, or delete {folder / OWNER_FILE}."
            )


def _origins(tasks: Sequence[ScoredTask]) -> dict[str, Origin]:
    return {task.name: origin_of(task.inputs, task.reference.digest) for task in tasks}


def _recorded_as_own(folder: Path, owner: Owner) -> dict[str, Origin]:
    """A folder from version 0.1 does not say whose it is, but the record of attempts knows values by their digest."""
    found = {}
    for task, path in find_predictions(folder).items():
        try:
            values = read_models(path)
            digest = digest_of_values(np.array([values[model] for model in in_natural_order(values)], float))
        except (TypeError, ValueError):
            continue
        for attempt in attempts():
            origin = Origin(None, attempt.task_digest)
            same_task = attempt.task == task and origin.is_same(owner.tasks.get(task, origin))
            if same_task and (attempt.digest, attempt.values_digest) == (owner.submission.digest, digest):
                found[task] = origin
    return found
