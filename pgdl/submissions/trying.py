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

from pgdl_ingestion.environment import Runtime
from pgdl_ingestion.files import InputError, read_json
from pgdl_ingestion.process import WORKER_SCRIPT, describe_exit
from pgdl_ingestion.session import require_supported, worker_variables
from pgdl_ingestion.submission import ENTRY_FILE, Submission
from pgdl_ingestion.tasks import Task
from pgdl_scoring.files import list_names, model_name


class Trial(NamedTuple):
    model: str
    value: float | dict[str, float]
    seconds: float


def by_size(task: Task) -> list[Path]:
    """The models' folders, from the smallest to the largest, since size is what sets the time."""
    task.require_parts()
    folders = [task.folder / model for model in task.models]
    return sorted(folders, key=lambda folder: sum(path.stat().st_size for path in folder.glob("weights.hdf5")))


def choose_models(task: Task, named: Sequence[str]) -> list[Path]:
    """By default the smallest and the largest."""
    if unknown := set(map(model_name, named)) - set(task.models):
        raise InputError(f"{task.folder}: has no {list_names(unknown)}. Choose from: {list_names(task.models)}.")
    sizes = by_size(task)
    return list(dict.fromkeys([task.folder / model_name(name) for name in named] or [sizes[0], sizes[-1]]))


def try_models(
    submission: Submission, task: Task, models: Sequence[Path], runtime: Runtime, debug: bool = False
) -> list[Trial]:
    """Those that finished. The process itself prints each value, and the error that ends it."""
    require_supported(submission, task)
    with tempfile.TemporaryDirectory(prefix="pgdl-try-") as scratch:
        folder, results = Path(submission.source or scratch), Path(scratch, "results.json")
        staged = Path(scratch, "staged")
        submission.write_to(staged)
        plan = {
            # In place if it can, so that tracebacks name the files that are edited.
            "submission": folder if (folder / ENTRY_FILE).is_file() else staged,
            "staged": staged,
            "framework": submission.framework,
            "keras": runtime.keras,
            "settings": dict(submission.settings),
        }
        plan |= {"shards": task.shards, "models": list(models), "debug": debug, "results": results}
        variables = {"TF_CPP_MIN_LOG_LEVEL": "2", **os.environ, **worker_variables(runtime), "PGDL_SCRATCH": scratch}
        command = [runtime.executable, "-uB", str(WORKER_SCRIPT), "--try", json.dumps(plan, default=str)]
        status = _wait(subprocess.Popen(command, env=variables))
        if status == 130:
            raise KeyboardInterrupt
        if status < 0:
            raise InputError(f"{submission.name}: {describe_exit(status)}.")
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
