"""From submissions to a comparison: run what needs running, count the looks, and assess."""

import hashlib
import json
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pgdl import history
from pgdl.catalogue import BASELINE, MEASURES
from pgdl.running import RunOptions, run_submission
from pgdl.selection import ScoredTask
from pgdl.staging import stage, stage_measure
from pgdl_ingestion.files import InputError
from pgdl_ingestion.session import SubmissionError
from pgdl_ingestion.submission import ENTRY_FILE, Submission, mark_output
from pgdl_scoring.assessment import Entry, TaskComparison, assess
from pgdl_scoring.files import model_name
from pgdl_scoring.luck import SHUFFLES
from pgdl_scoring.predictions import align, find_predictions, read_predictions
from pgdl_scoring.reference import Reference
from pgdl_scoring.score_files import SCORE_FILES, write_scores


@dataclass(frozen=True)
class Predictions:
    """Values without the code that made them: a folder of .predict files, or task -> model -> value."""

    name: str
    source: Path | Mapping[str, Mapping[Any, Any]]

    def entry(self, reference: Reference) -> Entry:
        if isinstance(self.source, Path):
            return Entry(self.name, read_predictions(self.source, reference))
        values = {model_name(model): value for model, value in self.source.get(reference.task, {}).items()}
        return Entry(self.name, align(values, reference, self.name))


Contender = Submission | Predictions


@dataclass
class Evaluation:
    names: list[str]  # of the contenders, in their order, then of an added baseline
    comparisons: list[TaskComparison] = field(default_factory=list)
    unscored: list[tuple[str, str]] = field(default_factory=list)  # submission and task

    @property
    def clean(self) -> bool:
        return not self.unscored and not any(row.exceeded for task in self.comparisons for row in task.rows)


def find_contender(argument: str | Path, settings: Mapping[str, Any]) -> Contender:
    path = Path(argument).expanduser()
    if str(argument) not in MEASURES and not (path / ENTRY_FILE).exists() and find_predictions(path):
        return Predictions(path.resolve().name, path)
    return stage(argument, settings)


def setting_text(value: Any) -> str:
    """As --set would read it back."""
    plain = isinstance(value, str) and value.isidentifier() and value.lower() not in ("true", "false", "none", "null")
    return value if plain else json.dumps(value)


def describe_settings(settings: Mapping[str, Any]) -> str:
    return ", ".join(f"{key}={setting_text(value)}" for key, value in settings.items())


def evaluate(
    contenders: Sequence[Contender],
    tasks: Sequence[ScoredTask],
    out: Path,
    options: RunOptions,
    baseline: str | None = None,
    shuffles: int = SHUFFLES,
    keep_going: bool = False,
) -> Evaluation:
    """`baseline` names a contender. By default it is the Jacobian, which is added if the models are here."""
    labelled, baseline = _line_up(contenders, baseline, has_models=all(task.inputs for task in tasks))
    # Files first, since a fault in them should not wait for the runs.
    entries = {
        c.name: {task.reference.task: c.entry(task.reference) for task in tasks}
        for c in labelled
        if isinstance(c, Predictions)
    }
    mark_output(out)
    for submission in labelled:
        if isinstance(submission, Submission):
            try:
                entries[submission.name] = _run(submission, tasks, out / _folder_name(submission.name), options)
            except SubmissionError as error:
                if not keep_going:
                    raise
                print(f"error: {error}", file=sys.stderr)
                entries[submission.name] = {}

    evaluation = Evaluation([contender.name for contender in labelled])
    for task in tasks:
        reference = task.reference
        found = {c.name: entries[c.name][reference.task] for c in labelled if reference.task in entries[c.name]}
        evaluation.unscored += [(c.name, reference.task) for c in labelled if c.name not in found]
        for original, contender in zip(contenders, labelled, strict=False):  # an added baseline is no try
            if contender.name in found and (values := found[contender.name].values) is not None:
                digest, settings = (
                    (original.digest, original.settings) if isinstance(original, Submission) else (None, {})
                )
                history.record_attempt(reference, original.name, digest, settings, values)
        if found:
            k = len(history.attempts(reference)) or None
            evaluation.comparisons.append(assess(reference, list(found.values()), baseline, k, shuffles))
    return evaluation


def _line_up(
    contenders: Sequence[Contender], baseline: str | None, has_models: bool
) -> tuple[list[Contender], str | None]:
    """The contenders under distinct names that show their settings, and the baseline's name."""
    jacobian = stage_measure(BASELINE) if baseline is None and has_models else None
    taken = {BASELINE} if jacobian else set()
    labelled: list[Contender] = []
    for contender in contenders:
        label = contender.name
        if isinstance(contender, Submission) and contender.settings:
            label += f" ({describe_settings(contender.settings)})"
        if jacobian and isinstance(contender, Submission) and contender.digest == jacobian.digest:
            labelled.append(jacobian)
            jacobian, baseline = None, BASELINE
            continue
        name, copy = label, 1
        while _folder_name(name) in taken:
            copy += 1
            name = f"{label} #{copy}"
        taken.add(_folder_name(name))
        labelled.append(replace(contender, name=name))
    if jacobian:
        return [*labelled, jacobian], BASELINE
    if baseline is not None and baseline not in (names := [contender.name for contender in labelled]):
        raise InputError(f"The baseline {baseline!r} is not among the submissions. Choose from: {', '.join(names)}.")
    return labelled, baseline


def _folder_name(label: str) -> str:
    name = re.sub(r"[^\w.=+-]+", "_", label).strip("_.") or "submission"
    return name if len(name) <= 100 else f"{name[:90]}_{hashlib.sha256(name.encode()).hexdigest()[:8]}"


def _run(submission: Submission, tasks: Sequence[ScoredTask], out: Path, options: RunOptions) -> dict[str, Entry]:
    """The entries of the tasks in which no model failed. The score files are written only if that is all of them."""
    for name in SCORE_FILES:  # they would describe predictions that are about to be replaced
        (out / name).unlink(missing_ok=True)
    runs = run_submission(submission, [task.inputs for task in tasks if task.inputs], out, options)
    entries, scores = {}, {}
    for task, run in zip(tasks, runs, strict=True):
        reference, predictions = task.reference, run.predictions()
        if len(predictions) == len(reference.models):
            values = align(predictions, reference, submission.name)
            entries[reference.task] = Entry(submission.name, values, run.seconds)
            scores[reference.task] = reference.score(values)
    if len(scores) == len(tasks):
        write_scores(out, scores, sum(run.seconds for run in runs))
    return entries
