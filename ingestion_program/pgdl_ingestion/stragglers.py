"""Tells of a model that takes far more than its share of the pooled budget, and puts it last in the next run."""

from __future__ import annotations

import sys
import textwrap
import time
from collections.abc import Iterable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any

from tqdm import tqdm

from .cache import Cache
from .outcome import Job, Outcome, RowJob, Status
from .pool import Pool

SHARES = 5
_POLL_SECONDS = 1.0


class Stragglers:
    """Stands between one task's jobs and the pool. A mark goes by names, so that it outlives an edit of the code."""

    def __init__(self, pool: Pool, cache: Cache, measure: str, task: str, place: Any, share: float) -> None:
        """`share` is the budget's seconds per model, and `place` tells the task from others of its name."""
        self._pool, self._cache, self._share = pool, cache, share
        self._measure, self._task, self._place = measure, task, str(place)
        self._running: dict[Future[Outcome], tuple[str, Job | RowJob, float]] = {}
        self._told: set[str] = set()

    def in_order(self, models: Iterable[str]) -> list[str]:
        return sorted(models, key=lambda model: self._cache.is_slow(self._key(model)))

    def submit(self, model: str, job: Job | RowJob) -> Future[Outcome]:
        future = self._pool.submit(job)
        self._running[future] = model, job, time.monotonic()
        return future

    def wait(self, patience: float | None = None) -> list[Future[Outcome]]:
        """Those that have ended, if any. One that raises comes last, so that its neighbours are stored first."""
        timeout = _POLL_SECONDS if patience is None else min(patience, _POLL_SECONDS)
        finished = wait(self._running, timeout, FIRST_COMPLETED).done
        for future in finished:
            model = self._running.pop(future)[0]
            if not future.exception():
                self._remember(model, list(future.result().parts.values()) or [future.result()])
        for model, job, started in self._running.values():
            if model not in self._told and time.monotonic() - started >= SHARES * self._share:
                self._tell(model, self._pool.where(job, SHARES * self._share))
        return sorted(finished, key=lambda future: bool(future.exception()))

    def _remember(self, model: str, outcomes: list[Outcome]) -> None:
        is_stopped = any(own.status is Status.EXCEEDED and own.seconds > self._share for own in outcomes)
        self._cache.mark_slow(self._key(model), is_stopped or model in self._told)

    def _tell(self, model: str, stack: str | None) -> None:
        if stack is not None:
            self._told.add(model)
            self._cache.mark_slow(self._key(model), True)
            tqdm.write(
                f"warning: {self._measure} has spent {SHARES * self._share:,g} s on {model} of {self._task}, {SHARES} "
                "times its share, and may go on until the task's whole budget is spent. If it hangs, stop it, or add "
                "--timeout: finished models are kept, and a rerun takes this one last. It is now at:\n"
                + textwrap.indent(stack, "    "),
                file=sys.stderr,
            )

    def _key(self, model: str) -> str:
        return self._cache.key([self._measure, self._task, self._place, model], [])
