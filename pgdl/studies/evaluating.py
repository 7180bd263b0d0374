"""From contenders to a comparison, on tasks and tables alike: get their values, count the looks, and assess."""

import hashlib
import sys
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pgdl.studies.attempts import attempts, count_looks, describe_attempt, is_new_look, store_attempt
from pgdl.studies.contenders import Contender, Predictions, line_up
from pgdl.studies.folders import ResultFolders
from pgdl.studies.result import Evaluation
from pgdl.studies.running import Computation, RunOptions
from pgdl.studies.simulating import simulate_once
from pgdl.submissions.catalogue import BASELINE
from pgdl.submissions.settings import variant_name
from pgdl.tables.names import plain
from pgdl.tasks.selection import ScoredTask
from pgdl_ingestion.files import InputError
from pgdl_ingestion.outcome import Status
from pgdl_ingestion.results import Run
from pgdl_ingestion.submission import Submission
from pgdl_scoring.assessment import Entry, assess
from pgdl_scoring.files import list_names
from pgdl_scoring.reference import Reference

_WARNINGS_ON_THE_REPORT = 3


class Values:
    """Every contender's values on every task, which is a `ScoredTask` or a `ScoredTable`."""

    def __init__(self, contenders: Sequence[Contender], tasks: Sequence[Any], out: Path, options: RunOptions) -> None:
        self._contenders, self._tasks, self._out = contenders, tasks, out
        stored = [own for own in contenders if isinstance(own, Predictions)]
        if stored and not isinstance(tasks[0], ScoredTask):
            raise InputError(f"{stored[0].name} holds predictions for a task. With a table, put them in a column.")
        # Files first, since a fault in them should not wait for the runs.
        self._folders = ResultFolders(out, tasks, [own.source for own in stored if isinstance(own.source, Path)])
        self._stored = {(own.name, task.name): own.on(task.reference) for own in stored for task in tasks}
        measures = [own for own in contenders if not isinstance(own, Predictions)]
        self._computation = Computation(measures, [task.study for task in tasks if task.study], options)

    def compute(self) -> None:
        on_tasks = isinstance(self._tasks[0], ScoredTask)
        submissions = [own for own in self._contenders if on_tasks and isinstance(own, Submission)]
        folders = {own.name: self._folders.claim(own) for own in submissions}
        self._computation.compute(self._out, folders)
        for task in () if on_tasks else self._tasks:
            self._tell_of_runs_left_out(task)
        for own in submissions:
            self._folders.finish(own, folders[own.name], self._computation.runs[own.name])

    def _tell_of_runs_left_out(self, task: Any) -> None:
        by_cause: dict[str, list[str]] = {}
        for model, outcome in task.study.left_out.items() if task.study else ():
            by_cause.setdefault(outcome.cause, []).append(model)
        for models in by_cause.values():
            outcome = task.study.left_out[models[0]]
            task.notes.append(
                f"Left out {list_names(models)}, which could not be measured ({outcome.message.rstrip('.')})."
            )
            print(f"error: {task.notes[-1]}\n{textwrap.indent(outcome.traceback, '    ')}".rstrip(), file=sys.stderr)
        outcomes = (
            own
            for runs in self._computation.runs.values()
            for run in runs
            if run.study is task.study
            for own in run.outcomes.values()
        )
        warnings = dict.fromkeys(own.message for own in outcomes if own.status is Status.DONE and own.message)
        task.notes += list(warnings)[:_WARNINGS_ON_THE_REPORT]

    def run(self, contender: Contender, task: Any) -> Run | None:
        return next((own for own in self._computation.runs.get(contender.name, ()) if own.study is task.study), None)

    def variants(self, contender: Contender, task: Any) -> list[str]:
        """Those that each have a row of their own."""
        run = self.run(contender, task)
        return run.variants if run and getattr(contender, "variant", None) is None else []

    def columns(self, contender: Contender, task: Any) -> dict[str, dict[str, Any]]:
        """By the name of each row that it has in a comparison: the values so far, by model."""
        if (run := self.run(contender, task)) is None:
            return {contender.name: self._stored[contender.name, task.name]}
        own = {variant_name(contender.name, key): run.predictions(key) for key in self.variants(contender, task)}
        return own or {contender.name: run.predictions(getattr(contender, "variant", None))}


def evaluate(
    contenders: Sequence[Contender],
    tasks: Sequence[Any],
    out: Path,
    options: RunOptions,
    baseline: str | bool | None = None,
    shuffles: int | None = None,
    record: bool = True,
) -> Evaluation:
    """`baseline` names a contender or a column. On tasks whose models are here, None adds the Jacobian for it."""
    with_jacobian = baseline is None and all(getattr(task, "inputs", None) for task in tasks)
    labelled = line_up(contenders, with_jacobian)
    columns = list(dict.fromkeys(entry.submission for task in tasks for entry in task.entries))
    evaluation = Evaluation([*(own.name for own in labelled), *columns], contenders=labelled, tasks=list(tasks))
    if twice := [own.name for own in labelled if own.name in columns]:
        raise InputError(f"{twice[0]} is both a column among --measures and a measure to compute. Leave one out.")
    chosen = BASELINE if with_jacobian else _spelled(baseline, evaluation.names) if isinstance(baseline, str) else None
    values = Values(labelled, tasks, out, options)
    values.compute()
    for task in tasks:
        runs = {own.name: run for own in labelled if (run := values.run(own, task))}
        computed: dict[str, Any] = {}
        owners: dict[str, tuple[Any, Any]] = {}
        for contender in labelled:
            run, own, keys = runs.get(contender.name), values.columns(contender, task), values.variants(contender, task)
            if keys and chosen not in own and f"{chosen}[".startswith(f"{contender.name}["):
                raise InputError(f"The baseline {chosen!r} is not one row. Choose from: {', '.join(own)}.")
            evaluation.note(contender.name, task.name, run, keys)
            if run is None or run.is_scorable:
                computed |= own
                owners |= {name: (contender, key) for name, key in zip(own, [*keys, None], strict=False)}
        evaluation.runs_left_out += len(task.study.left_out) if task.study else 0
        reference, entries = task.scored(computed)
        seconds = {name: runs[own.name].seconds for name, (own, _) in owners.items() if own.name in runs}
        if entries := [replace(entry, seconds=seconds.get(entry.submission)) for entry in entries]:
            added = labelled[len(contenders) :]  # such a baseline is no try
            tries = [entry for entry in entries if owners.get(entry.submission, [None])[0] not in added]
            looks = _look(reference, tries, owners, record) or None
            evaluation.comparisons.append(assess(reference, entries, chosen, looks, shuffles, simulate_once))
    return evaluation


def _spelled(baseline: str, names: Sequence[str]) -> str:
    if baseline in names or baseline.startswith(tuple(f"{name}[" for name in names)):
        return baseline
    if not (alike := [name for name in names if plain(name) == plain(baseline)]):
        raise InputError(f"The baseline {baseline!r} is not among the measures. Choose from: {', '.join(names)}.")
    return alike[0]


def _look(reference: Reference, tries: Sequence[Entry], owners: Mapping[str, tuple[Any, Any]], record: bool) -> int:
    """The number of looks at the task, these included. `owners` has the contender and variant behind an entry."""
    known = attempts(reference)
    for entry in tries:
        contender, key = owners.get(entry.submission, (None, None))
        digest, settings, key = None, {}, getattr(contender, "variant", None) or key
        if isinstance(contender, Submission):
            digest, settings = contender.digest, dict(contender.settings)
            digest = digest if key is None else hashlib.sha256(f"{digest}{key!a}".encode()).hexdigest()
        if entry.values is not None:
            attempt = describe_attempt(reference, entry.submission, digest, settings, entry.values)
            if is_new_look(attempt, known):
                known.append(attempt)
                if record:
                    store_attempt(attempt)
    return count_looks(known)
