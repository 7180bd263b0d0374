"""Gets each contender's values: from files, from a function in this process, or from a run."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pgdl.studies.contenders import Contender, Predictions, variant_name
from pgdl.studies.folders import own_folder, require_same_tasks
from pgdl.studies.functions import Function, run_function
from pgdl.studies.running import RunOptions, local_keys, run_submission
from pgdl.tasks.selection import ScoredTask
from pgdl_ingestion.files import write_json
from pgdl_ingestion.progress import Progress
from pgdl_ingestion.runner import TaskRun
from pgdl_ingestion.submission import Submission, mark_output
from pgdl_scoring.assessment import Entry
from pgdl_scoring.predictions import align
from pgdl_scoring.reference import in_the_mean
from pgdl_scoring.score_files import SCORE_FILES, write_scores

Entries = dict[str | None, Entry]  # on one task, by variant. A contender that returns one number has the key None


class Computer:
    """`entries` has, by contender and task, the values of the tasks in which no model failed."""

    def __init__(
        self, contenders: Sequence[Contender], tasks: Sequence[ScoredTask], out: Path, options: RunOptions
    ) -> None:
        self._tasks, self._out, self._options = tasks, out, options
        self._inputs = [task.inputs for task in tasks if task.inputs]
        self.entries: dict[str, dict[str, Entries]] = {contender.name: {} for contender in contenders}
        self.runs: dict[str, list[TaskRun]] = {}
        # Files first, since a fault in them should not wait for the runs.
        stored = [contender for contender in contenders if isinstance(contender, Predictions)]
        self._folders = [contender.source for contender in stored if isinstance(contender.source, Path)]
        for folder in self._folders:
            require_same_tasks(folder, tasks)
        for contender in stored:
            self.entries[contender.name] = {task.name: {None: contender.entry(task.reference)} for task in tasks}
        mark_output(out)
        self._keys = {own.name: local_keys(own, options) for own in contenders if isinstance(own, Submission)}
        models = sum(len(task.models) for task in self._inputs)
        self._progress = Progress(
            sum(keys.count_uncached(self._inputs) if keys else models for keys in self._keys.values())
        )

    def compute(self, contender: Contender) -> None:
        if isinstance(contender, Function):
            self.runs[contender.name] = [TaskRun(task, math.inf) for task in self._inputs]
            for run in self.runs[contender.name]:
                run_function(contender, run)
            self._collect(contender.name)
        elif isinstance(contender, Submission):
            folder = self._claim(contender)
            runs = self.runs[contender.name] = run_submission(
                contender, self._inputs, folder, self._options, self._progress, self._keys[contender.name]
            )
            self._collect(contender.name)
            self._write_scores(contender.name, None, folder)
            for key in dict.fromkeys(key for run in runs for key in run.variants):
                folder = self._claim(
                    replace(contender, name=variant_name(contender.name, key), source=f"{contender.source}[{key}]")
                )
                for run in runs:
                    write_json(folder / f"{run.task.name}.predict", run.predictions(key) if key in run.variants else {})
                self._write_scores(contender.name, key, folder)

    def _claim(self, submission: Submission) -> Path:
        self._folders.append(own_folder(self._out, submission, self._tasks, self._folders))
        for name in SCORE_FILES:  # they would describe predictions that are about to be replaced
            (self._folders[-1] / name).unlink(missing_ok=True)
        return self._folders[-1]

    def _collect(self, name: str) -> None:
        for task, run in zip(self._tasks, self.runs[name], strict=True):
            keys: Sequence[str | None] = run.variants or [None]
            if len(run.predictions(keys[0])) == len(task.reference.models):
                self.entries[name][task.name] = {
                    key: Entry(variant_name(name, key), align(run.predictions(key), task.reference, name), run.seconds)
                    for key in keys
                }

    def _write_scores(self, name: str, key: str | None, folder: Path) -> None:
        """Only if every task has one."""
        entries = [self.entries[name].get(task.name, {}).get(key) for task in self._tasks]
        if all(entries):
            scores = {t.name: t.reference.score(e.values) for t, e in zip(self._tasks, entries, strict=True) if e}
            unofficial = [task.name for task in self._tasks if task.reference.caveat]
            averaged = [own.task for own in in_the_mean([task.reference for task in self._tasks])]
            write_scores(folder, scores, sum(run.seconds for run in self.runs[name]), unofficial, averaged)
