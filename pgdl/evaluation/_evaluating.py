"""From submissions to a comparison: run what needs running, count the looks, and assess."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pgdl.evaluation._attempts import attempts, record_attempt
from pgdl.evaluation._contenders import Contender, Predictions, folder_name, line_up
from pgdl.evaluation._running import RunOptions, run_submission
from pgdl.tasks._selection import ScoredTask
from pgdl_ingestion.session import SubmissionError
from pgdl_ingestion.submission import Submission, mark_output
from pgdl_scoring.assessment import Entry, TaskComparison, assess
from pgdl_scoring.luck import SHUFFLES
from pgdl_scoring.predictions import align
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
) -> Evaluation:
    """`baseline` names a contender. By default it is the Jacobian, which is added if the models are here."""
    labelled, baseline = line_up(contenders, baseline, has_models=all(task.inputs for task in tasks))
    # Files first, since a fault in them should not wait for the runs.
    entries = {
        c.name: {task.name: c.entry(task.reference) for task in tasks} for c in labelled if isinstance(c, Predictions)
    }
    mark_output(out)
    for submission in labelled:
        if isinstance(submission, Submission):
            try:
                entries[submission.name] = _run(submission, tasks, out / folder_name(submission.name), options)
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
                record_attempt(reference, original.name, digest, settings, values)
        if found:
            k = len(attempts(reference)) or None
            evaluation.comparisons.append(assess(reference, list(found.values()), baseline, k, shuffles))
    return evaluation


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
