"""From submissions to a comparison: run what needs running, count the looks, and assess."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pgdl.evaluation._attempts import attempts, count_looks, describe_attempt, is_new_look, store_attempt
from pgdl.evaluation._contenders import Contender, Predictions, line_up
from pgdl.evaluation._folders import own_folder, require_same_tasks
from pgdl.evaluation._running import RunOptions, run_submission
from pgdl.tables._names import plain
from pgdl.tasks._selection import ScoredTask
from pgdl_ingestion.files import InputError
from pgdl_ingestion.session import SubmissionError
from pgdl_ingestion.submission import Submission, mark_output
from pgdl_scoring.assessment import Entry, TaskComparison, assess
from pgdl_scoring.luck import SHUFFLES
from pgdl_scoring.predictions import align
from pgdl_scoring.reference import Reference
from pgdl_scoring.score_files import SCORE_FILES, write_scores


@dataclass
class Evaluation:
    names: list[str]  # of the contenders, in their order, then of an added baseline
    comparisons: list[TaskComparison] = field(default_factory=list)
    unscored: list[tuple[str, str]] = field(default_factory=list)  # submission and task

    @property
    def clean(self) -> bool:
        return not self.unscored and not any(row.exceeded for task in self.comparisons for row in task.rows)


def evaluate(
    contenders: Sequence[Contender],
    tasks: Sequence[ScoredTask],
    out: Path,
    options: RunOptions,
    baseline: str | None = None,
    shuffles: int = SHUFFLES,
    keep_going: bool = False,
    record: bool = True,
) -> Evaluation:
    """`baseline` names a contender. By default it is the Jacobian, which is added if the models are here."""
    labelled, baseline = line_up(contenders, baseline, has_models=all(task.inputs for task in tasks))
    # Files first, since a fault in them should not wait for the runs.
    for contender in labelled:
        if isinstance(contender, Predictions) and isinstance(contender.source, Path):
            require_same_tasks(contender.source, tasks)
    entries = {
        c.name: {task.name: c.entry(task.reference) for task in tasks} for c in labelled if isinstance(c, Predictions)
    }
    mark_output(out)
    folders = [c.source for c in labelled if isinstance(c, Predictions) and isinstance(c.source, Path)]
    for submission in labelled:
        if isinstance(submission, Submission):
            folders.append(own_folder(out, submission, tasks, folders))
            try:
                entries[submission.name] = _run(submission, tasks, folders[-1], options)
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
        # An added baseline is no try.
        tries = [(c, found[label.name]) for c, label in zip(contenders, labelled, strict=False) if label.name in found]
        looks = _look(reference, tries, record)
        if found:
            evaluation.comparisons.append(assess(reference, list(found.values()), baseline, looks or None, shuffles))
    return evaluation


def evaluate_entries(
    reference: Reference, entries: Sequence[Entry], baseline: str | None, shuffles: int = SHUFFLES, record: bool = True
) -> Evaluation:
    """For values that came with their task, as a table's do."""
    names = [entry.submission for entry in entries]
    if baseline is not None:
        spelled = [name for name in names if name == baseline] or [
            name for name in names if plain(name) == plain(baseline)
        ]
        if not spelled:
            raise InputError(f"The baseline {baseline!r} is not among the measures. Choose from: {', '.join(names)}.")
        baseline = spelled[0]
    looks = _look(reference, [(Predictions(entry.submission, {}), entry) for entry in entries], record)
    return Evaluation(names, [assess(reference, entries, baseline, looks, shuffles)])


def _look(reference: Reference, tries: Sequence[tuple[Contender, Entry]], record: bool) -> int:
    """The number of looks at the task, these included."""
    known = attempts(reference)
    for contender, entry in tries:
        if entry.values is not None:
            digest, settings = (
                (contender.digest, contender.settings) if isinstance(contender, Submission) else (None, {})
            )
            attempt = describe_attempt(reference, contender.name, digest, settings, entry.values)
            if is_new_look(attempt, known):
                known.append(attempt)
                if record:
                    store_attempt(attempt)
    return count_looks(known)


def write_comparison(out: Path, evaluation: Evaluation) -> None:
    """The tables and the report together, so that neither is left over from another comparison."""
    from pgdl_scoring.report import write_report  # pandas and Matplotlib are slow to import
    from pgdl_scoring.tables import write_tables

    write_tables(out, evaluation.comparisons)
    write_report(out / "report.html", evaluation.comparisons, unscored=evaluation.unscored)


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
        unofficial = [task.name for task in tasks if task.reference.caveat]
        write_scores(out, scores, sum(run.seconds for run in runs), unofficial)
    return entries
