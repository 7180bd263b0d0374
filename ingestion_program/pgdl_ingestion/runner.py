"""Takes a submission through tasks: what is cached, what the budget allows, and the .predict files."""

from __future__ import annotations

import math
import sys
from collections import deque
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tqdm import tqdm

from .cache import Cache
from .files import write_json
from .outcome import Job, Outcome, Status
from .pool import Pool
from .session import require_supported
from .submission import Submission
from .tasks import Task

KIT_BUDGET = 300.0
MODEL_FILES = ("config.json", "weights.hdf5", "weights_init.hdf5")


@dataclass(frozen=True)
class Limits:
    budget: float = KIT_BUDGET  # seconds per model, pooled over a task
    timeout: float = math.inf  # seconds for any one model


@dataclass
class TaskRun:
    task: Task
    budget: float
    outcomes: dict[str, Outcome] = field(default_factory=dict)

    @property
    def seconds(self) -> float:
        return sum(outcome.seconds for outcome in self.outcomes.values())

    @property
    def complete(self) -> bool:
        return sum(outcome.status is Status.DONE for outcome in self.outcomes.values()) == len(self.task.models)

    def predictions(self) -> dict[str, float | str]:
        """As the .predict file has them: a model that failed is absent."""
        ended = ((model, self.outcomes[model]) for model in self.task.models if model in self.outcomes)
        kept = (Status.DONE, Status.EXCEEDED)
        return {model: "EXCEEDED" if end.value is None else end.value for model, end in ended if end.status in kept}


class Runner:
    def __init__(self, submission: Submission, pool: Pool, cache: Cache, out: Path, limits: Limits) -> None:
        self._submission, self._pool, self._cache, self._out, self._limits = submission, pool, cache, out, limits
        self._context: Any = [submission.digest, pool.fingerprint()]

    def run(self, tasks: Sequence[Task]) -> list[TaskRun]:
        for task in tasks:
            task.require_parts()
            require_supported(self._submission, task)
        keys = [{model: self._key(task, model) for model in task.models} for task in tasks]
        runs = [TaskRun(task, self._limits.budget * len(task.models)) for task in tasks]
        # All files are written first, so that none is left over from another submission if this one stops early.
        for run, task_keys in zip(runs, keys, strict=True):
            run.outcomes = {model: found for model, key in task_keys.items() if (found := self._cache.get(key))}
            self._write(run)
        for run, task_keys in zip(runs, keys, strict=True):
            if not run.complete:
                self._compute(run, task_keys)
        return runs

    def _compute(self, run: TaskRun, keys: dict[str, str]) -> None:
        waiting = deque(model for model in run.task.models if model not in run.outcomes)
        running: dict[Future[Outcome], str] = {}
        with self._progress(run) as bar:
            while waiting or running:
                while waiting and len(running) < self._pool.slots() and run.seconds < run.budget:
                    limit = min(self._limits.timeout, run.budget - run.seconds)
                    model = waiting.popleft()
                    running[self._pool.submit(Job(run.task.shards, run.task.folder / model, limit))] = model
                if not running:
                    run.outcomes.update(dict.fromkeys(waiting, _over_budget(run)))
                    waiting.clear()
                # A future that raises comes last, so that its finished neighbours are stored first.
                for future in sorted(
                    wait(running, return_when=FIRST_COMPLETED).done, key=lambda f: bool(f.exception())
                ):
                    model, outcome = running.pop(future), future.result()
                    self._record(run, model, keys[model], outcome)
                    if outcome.status is Status.BAD_DATA:
                        run.outcomes.update(dict.fromkeys(waiting, outcome))
                        waiting.clear()
                    bar.set_postfix_str(outcome.device, refresh=False)
                    bar.update()
                self._write(run)

    def _record(self, run: TaskRun, model: str, key: str, outcome: Outcome) -> None:
        # If a file changed during the run, the value may belong to either version of it.
        if outcome.status is Status.DONE and key == self._key(run.task, model):
            self._cache.put(key, outcome)
        if outcome.status is Status.DONE and run.seconds + outcome.seconds > run.budget:
            outcome = _over_budget(run, outcome.seconds)
        run.outcomes[model] = outcome

    def _key(self, task: Task, model: str) -> str:
        return self._cache.key(self._context, [*task.shards, *(task.folder / model / name for name in MODEL_FILES)])

    def _write(self, run: TaskRun) -> None:
        write_json(self._out / f"{run.task.name}.predict", run.predictions())

    def _progress(self, run: TaskRun) -> tqdm:
        return tqdm(
            desc=f"{self._submission.name} on {run.task.name}",
            total=len(run.task.models),
            initial=len(run.outcomes),
            unit="model",
            smoothing=0.1,
            leave=False,
            mininterval=0.1 if sys.stderr.isatty() else 60,  # a log file needs few lines
            maxinterval=60,
        )


def _over_budget(run: TaskRun, seconds: float = 0.0) -> Outcome:
    return Outcome(Status.EXCEEDED, seconds=seconds, message=f"the task's budget of {run.budget:g} s was spent")
