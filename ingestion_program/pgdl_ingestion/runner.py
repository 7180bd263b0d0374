"""Takes a submission through tasks: what is cached, what the budget allows, and the .predict files."""

from __future__ import annotations

import math
import sys
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from tqdm import tqdm

from .cache import Cache
from .files import write_json
from .outcome import Job, Outcome, Status
from .pacing import PacedWriter
from .pool import Pool
from .progress import Progress, projected_seconds
from .session import SubmissionError, require_supported
from .stragglers import Stragglers
from .submission import Submission
from .tasks import Task

KIT_BUDGET = 300.0
FAILURES_TO_STOP = 3
MODEL_FILES = ("config.json", "weights.hdf5", "weights_init.hdf5")

_NOT_TRIED = Outcome(
    Status.NOT_TRIED, message=f"the first {FAILURES_TO_STOP} failed alike. Debug with `pgdl try`, or add --keep-going."
)


@dataclass(frozen=True)
class Limits:
    budget: float = KIT_BUDGET  # seconds per model, pooled over a task
    timeout: float = math.inf  # seconds for any one model
    keep_going: bool = False  # when the first models all fail alike

    @property
    def share(self) -> float:
        """What a model should take at most. Without a budget, a hang is still worth a word."""
        return self.budget if math.isfinite(self.budget) else KIT_BUDGET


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

    @property
    def variants(self) -> list[str]:
        """The keys, if the submission returns a dict."""
        values = (outcome.value for outcome in self.outcomes.values())
        return next((list(value) for value in values if isinstance(value, dict)), [])

    def predictions(self, variant: str | None = None) -> dict[str, float | str]:
        """As the .predict file has them: a model that failed is absent."""
        found: dict[str, float | str] = {}
        for model, outcome in ((model, self.outcomes[model]) for model in self.task.models if model in self.outcomes):
            value = outcome.value.get(variant) if isinstance(outcome.value, dict) else outcome.value  # type: ignore[arg-type]
            if value is not None or outcome.status is Status.EXCEEDED:
                found[model] = "EXCEEDED" if value is None else value
        return found

    def add(self, model: str, outcome: Outcome) -> None:
        """A value whose keys are not those of the others is a failure."""
        first = next((other for other in self.outcomes.values() if other.value is not None), outcome)
        if outcome.value is not None and _keys(outcome) != _keys(first):
            message = (
                f"complexity returned {_keys(outcome)}, and for another model {_keys(first)}. Return the same keys."
            )
            outcome = Outcome(Status.FAILED, seconds=outcome.seconds, device=outcome.device, message=message)
        self.outcomes[model] = outcome

    @property
    def skipped(self) -> str:
        """The reason, if the measure is not defined for one of the models."""
        return next((own.message for own in self.outcomes.values() if own.status is Status.SKIPPED), "")

    def fate_of_the_rest(self, latest: Outcome, keep_going: bool) -> Outcome | None:
        """If there is no point in trying them."""
        if latest.status in (Status.BAD_DATA, Status.SKIPPED):
            return replace(latest, seconds=0.0)
        return _NOT_TRIED if self.is_hopeless and not keep_going else None

    @property
    def is_hopeless(self) -> bool:
        outcomes = self.outcomes.values()
        all_failed = len(outcomes) >= FAILURES_TO_STOP and all(outcome.status is Status.FAILED for outcome in outcomes)
        return all_failed and len({outcome.cause for outcome in outcomes}) == 1


def _keys(outcome: Outcome) -> str:
    return f"the keys {sorted(outcome.value)}" if isinstance(outcome.value, dict) else "one number"


class CacheKeys:
    """Where one submission's values lie in the cache, for workers of one kind."""

    def __init__(self, cache: Cache, submission: Submission, fingerprint: Any) -> None:
        self._cache, self._context = cache, [submission.digest, fingerprint]
        self._by_task: dict[Task, dict[str, str]] = {}

    def of(self, task: Task) -> dict[str, str]:
        """By model, as the files were when this was first asked."""
        if task not in self._by_task:
            self._by_task[task] = {model: self.now(task, model) for model in task.models}
        return self._by_task[task]

    def now(self, task: Task, model: str) -> str:
        return self._cache.key(self._context, [*task.shards, *(task.folder / model / name for name in MODEL_FILES)])

    def count_uncached(self, tasks: Sequence[Task]) -> int:
        return sum(self._cache.get(key) is None for task in tasks for key in self.of(task).values())


class Runner:
    def __init__(
        self, submission: Submission, pool: Pool, cache: Cache, out: Path, limits: Limits, allow_variants: bool = False
    ) -> None:
        self._submission, self._pool, self._cache, self._out, self._limits = submission, pool, cache, out, limits
        self._allow_variants = allow_variants

    def run(
        self, tasks: Sequence[Task], progress: Progress | None = None, keys: CacheKeys | None = None
    ) -> list[TaskRun]:
        """A caller that has counted the work for `progress` passes on the `keys` that it counted with."""
        for task in tasks:
            task.require_parts()
            require_supported(self._submission, task)
        keys = keys or CacheKeys(self._cache, self._submission, self._pool.fingerprint())
        runs = [TaskRun(task, self._limits.budget * len(task.models)) for task in tasks]
        # All files are written first, so that none is left over from another submission if this one stops early.
        for run in runs:
            for model, key in keys.of(run.task).items():
                if found := self._cache.get(key):
                    run.add(model, found)
            self._write(run)
        progress = progress or Progress(sum(len(run.task.models) - len(run.outcomes) for run in runs))
        for run in runs:
            self._require_choice(run)
            if len(run.outcomes) < len(run.task.models):
                self._compute(run, keys, progress)
        return runs

    def _compute(self, run: TaskRun, keys: CacheKeys, progress: Progress) -> None:
        jobs = Stragglers(
            self._pool, self._cache, self._submission.name, run.task.name, run.task.folder, self._limits.share
        )
        waiting = deque(jobs.in_order(model for model in run.task.models if model not in run.outcomes))
        running: dict[Future[Outcome], str] = {}
        bar, has_warned = progress.bar(f"{self._submission.name} on {run.task.name}", len(waiting)), False
        progress.done += len(waiting)
        with bar, PacedWriter(lambda: self._write(run), len(run.task.models)) as writer:
            while waiting or running:
                while waiting and len(running) < self._pool.slots() and run.seconds < run.budget:
                    limit = min(self._limits.timeout, run.budget - run.seconds)
                    model = waiting.popleft()
                    running[jobs.submit(model, Job(run.task.shards, run.task.folder / model, limit))] = model
                if not running:
                    run.outcomes.update(dict.fromkeys(waiting, over_budget(run)))
                    waiting.clear()
                for future in (finished := jobs.wait(writer.patience)):
                    model, outcome = running.pop(future), future.result()
                    self._record(run, model, keys, outcome)
                    if fate := run.fate_of_the_rest(outcome, self._limits.keep_going):
                        run.outcomes.update(dict.fromkeys(waiting, fate))
                        waiting.clear()
                    bar.set_postfix_str(outcome.device, refresh=False)
                    bar.update()
                writer.update(has_changed=bool(finished) or not running)
                self._require_choice(run)
                has_warned = has_warned or self._warn_of_budget(run)

    def _record(self, run: TaskRun, model: str, keys: CacheKeys, outcome: Outcome) -> None:
        # If a file changed during the run, the value may belong to either version of it.
        if outcome.status is Status.DONE and (key := keys.now(run.task, model)) == keys.of(run.task)[model]:
            self._cache.put(key, outcome)
        if outcome.status is Status.DONE and run.seconds + outcome.seconds > run.budget:
            outcome = over_budget(run, outcome.seconds)
        run.add(model, outcome)

    def _require_choice(self, run: TaskRun) -> None:
        if run.variants and not self._allow_variants:
            raise SubmissionError(f"{self._submission.name}: {unchosen_variants(run.variants)}")

    def _warn_of_budget(self, run: TaskRun) -> bool:
        timings = [outcome.seconds for outcome in run.outcomes.values() if outcome.status is Status.DONE]
        projected = projected_seconds(run.seconds, timings, len(run.task.models) - len(run.outcomes))
        if projected > run.budget:
            tqdm.write(
                f"warning: at this pace {self._submission.name} needs {projected:,.0f} s on {run.task.name}, and the "
                f"budget is {run.budget:,g} s. To lift it, stop and add --budget none; finished models are kept.",
                file=sys.stderr,
            )
        return projected > run.budget

    def _write(self, run: TaskRun) -> None:
        path = self._out / f"{run.task.name}.predict"
        if run.variants:  # the file has room for one number per model
            path.unlink(missing_ok=True)
        else:
            write_json(path, run.predictions())


def unchosen_variants(keys: Sequence[str]) -> str:
    listing = ", ".join(keys[:8]) + ", ..." * (len(keys) > 8)
    return f"it returns several values ({listing}), and the platform takes one. Choose with `pgdl pack --select KEY`."


def over_budget(run: TaskRun, seconds: float = 0.0) -> Outcome:
    return Outcome(Status.EXCEEDED, seconds=seconds, message=f"the task's budget of {run.budget:g} s was spent")
