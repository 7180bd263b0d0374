"""Runs a plain function as a measure, in this process."""

import gc
import sys
import time
import weakref
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import Any

from tqdm.auto import tqdm

from pgdl_ingestion.files import InputError
from pgdl_ingestion.frameworks import framework_named
from pgdl_ingestion.outcome import Outcome, Status
from pgdl_ingestion.runner import TaskRun
from pgdl_ingestion.tasks import Task
from pgdl_ingestion.worker.backend import load_backend
from pgdl_ingestion.worker.entry import as_value


@dataclass(frozen=True)
class Function:
    name: str
    function: Callable[[Any, Any], Any]
    framework: str | None = None  # by default, what FRAMEWORK says beside the function's definition


# What runs that were cut short had finished, by function and task.
_unfinished: "weakref.WeakKeyDictionary[Any, dict[Task, TaskRun]]" = weakref.WeakKeyDictionary()


def run_function(contender: Function, run: TaskRun) -> None:
    """Fills in `run`, which so keeps what was finished. An error is raised as it is, for the user's debugger."""
    function, task = contender.function, run.task
    scope = getattr(getattr(function, "func", function), "__globals__", {})
    backend = load_backend(framework_named(contender.framework or scope.get("FRAMEWORK")))
    dataset = backend.load_dataset(list(task.shards))

    def outcome_of(model: str) -> Outcome:
        started = time.monotonic()
        try:
            value = as_value(function(backend.load_model(task.folder / model)[0], dataset))
        except Exception as error:
            error.add_note(f"In {contender.name}, on {task.name}/{model}.")
            raise
        gc.collect(1)
        return Outcome(Status.DONE, value, time.monotonic() - started, "this process")

    kept = _unfinished.setdefault(function, {}) if isinstance(function, Hashable) else {}
    # The function may read a variable that has changed since, so one value is computed again.
    if (earlier := kept.get(task)) and earlier.outcomes:
        model, before = next(reversed(earlier.outcomes.items()))
        if outcome_of(model).value == before.value:
            run.outcomes.update(earlier.outcomes)
            print(
                f"{contender.name}: going on after the {len(run.outcomes)} models that were finished.", file=sys.stderr
            )
    kept[task] = run
    waiting = [model for model in task.models if model not in run.outcomes]
    for model in tqdm(waiting, f"{contender.name} on {task.name}", unit="model", leave=False):
        run.add(model, outcome_of(model))
        if run.outcomes[model].status is Status.FAILED:
            raise InputError(f"{contender.name}: on {task.name}/{model}, {run.outcomes.pop(model).message}")


def forget(contenders: Iterable[Any]) -> None:
    """Once all of a call's work is done. A function is never cached, since what it reads cannot be known."""
    for contender in contenders:
        if isinstance(contender, Function) and isinstance(contender.function, Hashable):
            _unfinished.pop(contender.function, None)
