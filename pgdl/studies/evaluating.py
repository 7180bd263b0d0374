"""From contenders to a comparison: get their values, count the looks, and assess."""

import hashlib
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from pgdl.studies.attempts import attempts, count_looks, describe_attempt, is_new_look, store_attempt
from pgdl.studies.computing import Computer
from pgdl.studies.contenders import Contender, Predictions, line_up, variant_name
from pgdl.studies.functions import forget
from pgdl.studies.result import Evaluation
from pgdl.studies.running import RunOptions
from pgdl.studies.simulating import simulate_once
from pgdl.tables.names import plain
from pgdl.tasks.selection import ScoredTask
from pgdl_ingestion.files import InputError
from pgdl_ingestion.session import SubmissionError
from pgdl_ingestion.submission import Submission
from pgdl_scoring.assessment import Entry, assess
from pgdl_scoring.reference import Reference


def evaluate(
    contenders: Sequence[Contender],
    tasks: Sequence[ScoredTask],
    out: Path,
    options: RunOptions,
    baseline: str | None = None,
    shuffles: int | None = None,
    keep_going: bool = False,
    record: bool = True,
    add_baseline: bool = True,
) -> Evaluation:
    """`baseline` names a contender. By default it is the Jacobian, which is added if the models are here."""
    labelled, baseline = line_up(contenders, baseline, has_models=add_baseline and all(task.inputs for task in tasks))
    computer = Computer(labelled, tasks, out, options)
    for contender in labelled:
        try:
            computer.compute(contender)
        except SubmissionError as error:
            if not keep_going:
                raise
            print(f"error: {error}", file=sys.stderr)
    forget(labelled)

    evaluation = Evaluation([contender.name for contender in labelled], contenders=labelled, tasks=list(tasks))
    for name, runs in computer.runs.items():
        evaluation.devices[name] = {outcome.device for run in runs for outcome in run.outcomes.values()} - {""}
        evaluation.variants[name] = list(dict.fromkeys(key for run in runs for key in run.variants))
        evaluation.skipped |= {(name, run.task.name): run.skipped for run in runs if run.skipped}
        rows = [variant_name(name, key) for key in evaluation.variants[name]]
        if rows and baseline not in rows and (baseline == name or (baseline or "").startswith(f"{name}[")):
            raise InputError(f"The baseline {baseline!r} is not one row. Choose from: {', '.join(rows)}.")
    for task in tasks:
        found = [computer.entries[name].get(task.name, {}) for name in evaluation.names]
        lacking = [(name, task.name) for name, own in zip(evaluation.names, found, strict=True) if not own]
        evaluation.unscored += [pair for pair in lacking if pair not in evaluation.skipped]
        looks = _look(task.reference, list(zip(contenders, found, strict=False)), record)  # an added baseline is no try
        if entries := [entry for own in found for entry in own.values()]:
            evaluation.comparisons.append(
                assess(task.reference, entries, baseline, looks or None, shuffles, simulate_once)
            )
    return evaluation


def evaluate_studies(
    studies: Sequence[tuple[Reference, Sequence[Entry]]],
    baseline: str | None,
    shuffles: int | None = None,
    record: bool = True,
) -> Evaluation:
    """For values that came with their tasks, as a table's do."""
    names = list(dict.fromkeys(entry.submission for _, entries in studies for entry in entries))
    if baseline is not None and baseline not in names:
        if not (spelled := [name for name in names if plain(name) == plain(baseline)]):
            raise InputError(f"The baseline {baseline!r} is not among the measures. Choose from: {', '.join(names)}.")
        baseline = spelled[0]
    evaluation = Evaluation(names, tasks=[ScoredTask(reference, None) for reference, _ in studies])
    for reference, entries in studies:
        looks = _look(reference, [(Predictions(entry.submission, {}), {None: entry}) for entry in entries], record)
        evaluation.comparisons.append(assess(reference, entries, baseline, looks, shuffles, simulate_once))
    return evaluation


def _look(reference: Reference, tries: Sequence[tuple[Contender, Mapping[str | None, Entry]]], record: bool) -> int:
    """The number of looks at the task, these included."""
    known = attempts(reference)
    for contender, entries in tries:
        digest, settings = (contender.digest, contender.settings) if isinstance(contender, Submission) else (None, {})
        for key, entry in entries.items():
            if entry.values is None:
                continue
            own = digest if digest is None or key is None else hashlib.sha256(f"{digest}{key!a}".encode()).hexdigest()
            attempt = describe_attempt(reference, variant_name(contender.name, key), own, settings, entry.values)
            if is_new_look(attempt, known):
                known.append(attempt)
                if record:
                    store_attempt(attempt)
    return count_looks(known)
