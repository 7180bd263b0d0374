"""Tries a submission's zip the way that the platform would, before it costs a day's quota."""

import math
import re
import statistics
import sys
import tempfile
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pgdl.submissions.imports import imported_modules, needed_files
from pgdl.submissions.staging import FOR_OWN_MODELS
from pgdl.submissions.trying import by_size
from pgdl_ingestion.environment import Runtime
from pgdl_ingestion.frameworks import TORCH
from pgdl_ingestion.outcome import Outcome, Status
from pgdl_ingestion.results import unchosen_variants
from pgdl_ingestion.runner import Limits
from pgdl_ingestion.session import SubmissionError, require_supported, scratch_session
from pgdl_ingestion.submission import ENTRY_FILE, Submission, read_files, read_submission
from pgdl_ingestion.tasks import Study, Task

MODELS_TRIED = 3
_PER_TASK_SECONDS = 600  # what the first model may borrow from the pooled budget

# What the Dockerfile installs and the ingestion program offers.
_IN_THE_IMAGE = {
    *("tensorflow", "tf_keras", "keras", "numpy", "scipy", "pandas", "matplotlib", "h5py", "tqdm", "PIL", "sklearn"),
    *("model_utils", "pgdl_ingestion"),
}
# A GPU's sums differ from run to run. That passes within either share: of the value, or of the models' spread.
_SAME_VALUE = 1e-5
_SAME_RANK = 3e-3


class Job(NamedTuple):
    study: Study
    model: str
    limit: float


@dataclass
class Findings:
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def check_zip(
    name: str, content: bytes, tasks: Sequence[Task], runtime: Runtime, limits: Limits, models: int = MODELS_TRIED
) -> Findings:
    with tempfile.NamedTemporaryFile(suffix=".zip") as archive:
        Path(archive.name).write_bytes(content)
        files, submission = read_files(Path(archive.name)), replace(read_submission(Path(archive.name)), name=name)
    findings = Findings(list(_layout_problems(files, submission)), list(_package_notes(submission)))
    jobs = {task: _jobs(task, models, limits) for task in tasks}
    try:
        for task in tasks:
            require_supported(submission, task.study)
        first = _run(submission, [job for task_jobs in jobs.values() for job in task_jobs], runtime)
        if keys := next((list(found.value) for found in first.values() if isinstance(found.value, dict)), None):
            raise SubmissionError(f"{name}: {unchosen_variants(keys)}")
        # In the other order, which also shows a value that depends on the models before it.
        # A task's only model runs twice, or its work per task could not be told from its work per model.
        again = [job for own in reversed(jobs.values()) for job in (own * 2 if len(own) == 1 else reversed(own))]
        second = _run(submission, [job for job in again if first[job].status is Status.DONE], runtime)
    except SubmissionError as error:
        findings.problems.append(str(error))
        return findings
    for task, task_jobs in jobs.items():
        _judge(task, task_jobs, first, second, limits, findings)
    return findings


def _layout_problems(files: dict[str, bytes], submission: Submission) -> Iterator[str]:
    if ENTRY_FILE not in files:
        yield f"{ENTRY_FILE} lies in an enclosing folder, which the platform does not unwrap. Zip with `pgdl pack`."
    if "metadata" not in submission.files:
        yield "The zip has no file named metadata. Add an empty one, or zip with `pgdl pack`."
    for name in ("metadata", "metadata.yaml"):
        if re.search(rb"(?m)^\W*command\W*:", submission.files.get(name, b"").replace(b"\0", b"")):
            yield f"{name} has a `command:` line, which would replace the ingestion program. Remove that line."


def _package_notes(submission: Submission) -> Iterator[str]:
    own = {name.split("/")[0].removesuffix(".py") for name in submission.files}
    sources = [own for own in needed_files(submission.files).items() if not FOR_OWN_MODELS.match(own[0])]
    imported = {module.split(".")[0] for name, source in sources for module in imported_modules(name, source)}
    if submission.framework == TORCH:
        own.add("torch")
        yield "warning: it is written for PyTorch. The 2020 kit cannot run it, and the platform's image needs PyTorch."
    if b"_BATCHES_AT_ONCE" in submission.files.get("pgdl_measures/network.py", b""):
        yield "warning: its pgdl_measures/ is an old copy, which can crash. Delete that folder."
    if foreign := sorted(imported - own - _IN_THE_IMAGE - sys.stdlib_module_names):
        yield f"warning: it imports {', '.join(foreign)}, absent from the zip and from pgdl's image. Ask the organiser."


def _jobs(task: Task, count: int, limits: Limits) -> list[Job]:
    """Models from the smallest to the largest, since size is what sets the time."""
    models = by_size(task.study)
    picks = np.unique(np.linspace(0, len(models) - 1, count).round().astype(int))
    limit = min(limits.timeout, limits.budget * len(models), limits.budget * len(picks) + _PER_TASK_SECONDS)
    return [Job(task.study, models[pick], limit) for pick in picks]


def _run(submission: Submission, jobs: Sequence[Job], runtime: Runtime) -> dict[Job, Outcome]:
    with scratch_session(submission, replace(runtime, isolated=True)) as session:
        return {job: session.measure(*job) for job in jobs}


def _judge(
    task: Task,
    jobs: list[Job],
    first: dict[Job, Outcome],
    second: dict[Job, Outcome],
    limits: Limits,
    findings: Findings,
) -> None:
    failures: dict[str, str] = {}
    changes = []
    values = [value for job in jobs if isinstance(value := first[job].value, float)]
    tolerance = _SAME_RANK * (max(values) - min(values)) if values else 0.0
    for job in jobs:
        outcome, again = first[job], second.get(job, first[job])
        if not (isinstance(outcome.value, float) and isinstance(again.value, float)):
            failed = outcome if outcome.value is None else again
            trace = textwrap.indent(failed.traceback, "  ")
            failures.setdefault(failed.message, f"{task.name}/{job.model}: {failed.message}\n{trace}".rstrip())
        elif not math.isclose(outcome.value, again.value, rel_tol=_SAME_VALUE, abs_tol=tolerance):
            changes.append(f"{job.model} gave {outcome.value:.8g}, then {again.value:.8g}")
    findings.problems += failures.values()
    warnings = dict.fromkeys(first[job].message for job in jobs if first[job].status is Status.DONE)
    findings.notes += [f"warning: {task.name}: {warning}" for warning in warnings if warning]
    if changes:
        findings.problems.append(f"{task.name}: values change from run to run: {changes[0]}. Seed every random draw.")
    if failures:
        return

    # Each run's first model also paid for the per-task work, and the two runs began with different models.
    per_model = statistics.fmean(min(first[job].seconds, second[job].seconds) for job in jobs)
    per_task = max(first[jobs[0]].seconds - second[jobs[0]].seconds, 0)
    projected, budget = per_task + per_model * len(task.models), limits.budget * len(task.models)
    line = f"{task.name}: projected time {projected:.0f} s on {first[jobs[0]].device}, "
    line += f"against a budget of {budget:g} s" if math.isfinite(budget) else "with no budget"
    if projected > budget:
        findings.problems.append(f"{line}. Make it faster, or raise --budget if the platform's hardware is.")
    else:
        findings.notes.append(line)
