"""Validates a task by loading all of it the way that a run would."""

import math

from pgdl.resources import TEMPLATES
from pgdl.submissions.staging import with_library
from pgdl.tasks.selection import reference_for, reference_path
from pgdl_ingestion.environment import Runtime
from pgdl_ingestion.files import InputError
from pgdl_ingestion.outcome import Status
from pgdl_ingestion.session import scratch_session
from pgdl_ingestion.submission import ENTRY_FILE, Submission
from pgdl_ingestion.tasks import Task
from pgdl_scoring.files import ScoringError


def validate_task(task: Task, runtime: Runtime) -> tuple[list[str], list[str]]:
    """The faults, and the warnings: one line each."""
    faults, warnings = [], []
    try:
        task.require_parts()
        if reference_path(task).exists():
            reference_for(task)
        else:
            warnings.append(f"{reference_path(task)}: missing, so the task can be run but not scored.")
    except (InputError, ScoringError) as error:
        faults.append(str(error))

    checker = with_library(Submission("data check", {ENTRY_FILE: (TEMPLATES / "data_check.py").read_bytes()}))
    with scratch_session(checker, runtime) as session:
        for model in task.models if task.shards else ():
            outcome = session.measure(task.study, model, math.inf)
            if outcome.message:
                named = str(task.folder) in outcome.message
                line = outcome.message if named else f"{task.folder / model}: {outcome.message}"
                (warnings if outcome.status is Status.DONE else faults).append(line)
            if outcome.status is Status.BAD_DATA:
                break
    return faults, warnings
