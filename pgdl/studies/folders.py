"""Gives each submission a folder of results that is its own."""

import itertools
import os
import sys
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from filelock import FileLock

from pgdl.studies.attempts import attempts, digest_of_values
from pgdl.studies.contenders import folder_name
from pgdl.submissions.settings import variant_name
from pgdl.tasks.selection import ScoredTask
from pgdl_ingestion.files import InputError, children
from pgdl_ingestion.ownership import OWNER_FILE, Origin, Owner, claim, origin_of, read_owner
from pgdl_ingestion.results import Run
from pgdl_ingestion.submission import ENTRY_FILE, Submission, mark_output
from pgdl_scoring.files import in_natural_order, read_models
from pgdl_scoring.predictions import align, find_predictions
from pgdl_scoring.reference import in_the_mean
from pgdl_scoring.score_files import SCORE_FILES, write_scores


class ResultFolders:
    """Those inside OUT. `stored` are folders of predictions that take part, and so must stay as they are."""

    def __init__(self, out: Path, tasks: Sequence[ScoredTask], stored: Sequence[Path]) -> None:
        self._out, self._tasks, self._taken = out, tasks, list(stored)
        for folder in stored:
            _require_same_tasks(folder, tasks)
        mark_output(out)

    def claim(self, submission: Submission) -> Path:
        own = replace(submission, source=variant_name(submission.source or "", submission.variant))
        self._taken.append(own_folder(self._out, own, self._tasks, self._taken))
        for name in SCORE_FILES:  # they would describe predictions that are about to be replaced
            (self._taken[-1] / name).unlink(missing_ok=True)
        return self._taken[-1]

    def finish(self, submission: Submission, folder: Path, runs: Sequence[Run]) -> None:
        """Writes the scores if every task has one. Of a dict, each variant gets a folder of its own."""
        if submission.variant is None and (keys := dict.fromkeys(key for run in runs for key in run.variants)):
            for key in keys:
                own = replace(submission, name=variant_name(submission.name, key), variant=key)
                self.finish(own, self.claim(own), runs)
            return
        scores, references = {}, [task.reference for task in self._tasks]
        for reference, run in zip(references, runs, strict=True):
            run.write(folder, submission.variant)
            if len(values := run.predictions(submission.variant)) == len(reference.models):
                scores[reference.task] = reference.score(align(values, reference, submission.name))
        if len(scores) == len(runs):
            unofficial, seconds = [own.task for own in references if own.caveat], sum(run.seconds for run in runs)
            write_scores(folder, scores, seconds, unofficial, [own.task for own in in_the_mean(references)])


def own_folder(out: Path, submission: Submission, tasks: Sequence[ScoredTask], taken: Collection[Path]) -> Path:
    """OUT/<name>, or OUT/<name>_2 and so on if that holds another submission's or task's results, or other files."""
    owner, name = Owner.of(submission, _origins(tasks)), folder_name(submission.name)
    with FileLock(out / ".lock"):
        for folder in itertools.chain([out / name], (out / f"{name}_{n}" for n in itertools.count(2))):
            before = read_owner(folder)
            is_own = before and before.submission.is_same(owner.submission) and not before.other_tasks(owner.tasks)
            if folder not in taken and (is_own or (before is None and _is_free(folder))):
                break
        claim(folder, owner, None if before else _recorded_as_own(folder, owner))
    if folder.name != name:
        print(f"{out / name} holds other files or results, so these go to {folder}", file=sys.stderr)
    return folder


def _require_same_tasks(folder: Path, tasks: Sequence[ScoredTask]) -> None:
    """Predictions for one task must not be scored against another of the same name."""
    owner, origins = read_owner(folder), _origins(tasks)
    for name in owner.other_tasks(origins) if owner else ():
        if owner and (made_on := owner.tasks[name]).digest:  # ingestion.py never sees the gaps, so it cannot say
            raise InputError(
                f"{folder / name}.predict: was made on another task named {name}, with other gaps"
                f"{f' ({made_on.place})' if made_on.place else ''}. Give its --data, or delete {folder / OWNER_FILE}."
            )


def _is_free(folder: Path) -> bool:
    """Version 0.1 wrote no record beside its predictions."""
    is_of_results = bool(find_predictions(folder)) and not (folder / ENTRY_FILE).exists()
    return not os.path.lexists(folder) or (folder.is_dir() and (is_of_results or not children(folder)))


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
