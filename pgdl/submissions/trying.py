"""Runs a submission on a few models, in a process that shares this terminal, so that prints and debuggers work."""

import json
import os
import signal
import statistics
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from pgdl.submissions.staging import for_worker
from pgdl_ingestion.environment import Runtime
from pgdl_ingestion.files import InputError, read_json
from pgdl_ingestion.process import WORKER_SCRIPT, describe_exit
from pgdl_ingestion.session import framework_for, require_supported, worker_variables
from pgdl_ingestion.submission import Submission
from pgdl_ingestion.tasks import Study
from pgdl_scoring.files import list_names, model_name

NEEDS_A_FILE = 'Workers need the loader from a file. Give load="study.py:load".'


class Trial(NamedTuple):
    model: str
    value: float | dict[str, float]
    seconds: float


def by_size(study: Study) -> list[str]:
    """A task's models from the smallest to the largest, since size is what sets the time. A table's as it has them."""
    if not study.loader.is_task:
        return list(study.rows)
    return sorted(study.rows, key=lambda name: sum(own.stat().st_size for own in study.rows[name].glob("weights.hdf5")))


def choose_models(study: Study, named: Sequence[str]) -> list[str]:
    """By default the first and the last by size."""
    names, sizes = list(map(model_name if study.loader.is_task else str, named)), by_size(study)
    if unknown := set(names) - set(sizes):
        raise InputError(f"{study.name}: has no {list_names(unknown)}. Choose from: {list_names(sizes)}.")
    return list(dict.fromkeys(names or [sizes[0], sizes[-1]]))


def try_models(
    measure: Submission, study: Study, models: Sequence[str], runtime: Runtime, debug: bool = False
) -> list[Trial]:
    """Those that finished. The process itself prints each value, and the error that ends it."""
    require_supported(measure, study)
    if callable(study.loader.function):
        raise InputError(NEEDS_A_FILE)
    submission, (arguments,) = for_worker([measure], study.loader.is_task)
    with tempfile.TemporaryDirectory(prefix="pgdl-try-") as scratch:
        staged, results = Path(scratch, "staged"), Path(scratch, "results.json")
        submission.write_to(staged)
        plan = {
            "submission": submission.folder or staged,  # in place, so that tracebacks name the files that are edited
            "staged": staged,
            "framework": framework_for(submission, study.loader),
            "keras": runtime.keras,
            "settings": dict(submission.settings),
            "loader": study.loader._asdict(),
            "models": [(model, study.rows[model], study.train_accuracy.get(model)) for model in models],
            "checks": submission.checks,
        }
        plan |= {"arguments": arguments, "variant": measure.variant, "debug": debug, "results": results}
        variables = {"TF_CPP_MIN_LOG_LEVEL": "2", **os.environ, **worker_variables(runtime, study.loader)}
        command = [runtime.executable, "-uB", str(WORKER_SCRIPT), "--try", json.dumps(plan, default=str)]
        status = _wait(subprocess.Popen(command, env=variables | {"PGDL_SCRATCH": scratch}))
        if status == 130:
            raise KeyboardInterrupt
        if status < 0:
            raise InputError(f"{measure.name}: {describe_exit(status)}.")
        return [Trial(*row) for row in read_json(results)] if results.exists() else []


def _wait(process: subprocess.Popen[bytes]) -> int:
    while True:
        try:
            return 130 if process.wait() == -signal.SIGINT else process.returncode
        except KeyboardInterrupt:  # it got the same Ctrl-C, which in a debugger is no reason to end
            continue


def projected_seconds(trials: Sequence[Trial], model_count: int) -> float:
    """What the first took beyond the others' mean is taken for work that is done once per task."""
    first, *others = (trial.seconds for trial in trials)
    once = max(first - statistics.fmean(others), 0) if others else 0
    return once + model_count * statistics.fmean([first - once, *others])
