"""Runs a submission on a few models, in a process that shares this terminal, so that prints and debuggers work."""

import contextlib
import math
import os
import re
import signal
import statistics
import threading
from collections.abc import Sequence
from typing import NamedTuple

from pgdl.submissions.staging import for_worker
from pgdl_ingestion.environment import Runtime
from pgdl_ingestion.files import InputError
from pgdl_ingestion.session import Session, require_supported
from pgdl_ingestion.submission import Submission
from pgdl_ingestion.tasks import Study
from pgdl_ingestion.worker.entry import variant_of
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
    """Prints each value as it comes."""
    require_supported(measure, study)
    if callable(study.loader.function):
        raise InputError(NEEDS_A_FILE)
    submission, (arguments,) = for_worker([measure], study.loader.is_task)
    variables = {"TF_CPP_MIN_LOG_LEVEL": os.environ.get("TF_CPP_MIN_LOG_LEVEL", "2"), "PGDL_PDB": "1" * debug}
    session, trials = Session(submission, runtime, None, **variables), []
    with contextlib.ExitStack() as stack:
        stack.callback(session.close)
        if threading.current_thread() is threading.main_thread():  # in a debugger, Ctrl-C is no reason to end
            stack.callback(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, lambda *_: None))
        for model in models:
            outcome = session.measure(study, model, math.inf, arguments)
            if re.search("KeyboardInterrupt|BdbQuit", outcome.message):
                raise KeyboardInterrupt
            if outcome.value is None:
                raise InputError(f"{measure.name} failed on {model}: {outcome.message}\n{outcome.traceback}".strip())
            trials.append(Trial(model, value := variant_of(outcome.value, measure.variant), outcome.seconds))
            text = ", ".join(f"{k} = {v:.6g}" for k, v in value.items()) if isinstance(value, dict) else f"{value:.6g}"
            lines = f"{model}: {text} in {outcome.seconds:.2f} s", session.device and f" on {session.device}"
            print(*lines, outcome.message and f"\n  warning: {outcome.message}", sep="", flush=True)
    return trials


def projected_seconds(trials: Sequence[Trial], model_count: int) -> float:
    """What the first took beyond the others' mean is taken for work that is done once per task."""
    first, *others = (trial.seconds for trial in trials)
    once = max(first - statistics.fmean(others), 0) if others else 0
    return once + model_count * statistics.fmean([first - once, *others])
