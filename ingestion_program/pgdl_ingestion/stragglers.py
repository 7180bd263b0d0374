"""Tells of a model that takes far more than its share of the pooled budget, and puts it last in the next run."""

import sys
import textwrap
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait

from tqdm import tqdm

from .cache import Cache
from .outcome import Job, Outcome, Status
from .pool import Pool
from .tasks import Study

SHARES = 5
_POLL_SECONDS = 1.0


class Stragglers:
    """Stands between one task's jobs and the pool. A mark goes by names, so that it outlives an edit of the code."""

    def __init__(self, pool: Pool, cache: Cache, measure: str, study: Study, share: float) -> None:
        """`share` is the budget's seconds per model."""
        self._pool, self._cache, self._measure, self._study, self._share = pool, cache, measure, study, share
        self.running: dict[Future[dict[str, Outcome]], tuple[str, float]] = {}
        self._told: set[str] = set()

    def in_order(self, models: Iterable[str]) -> list[str]:
        return sorted(models, key=lambda model: self._cache.is_slow(self._key(model)))

    def submit(self, job: Job) -> None:
        self.running[self._pool.submit(job)] = job.model, time.monotonic()

    def wait(self) -> Iterator[tuple[str, dict[str, Outcome]]]:
        """The models that have ended, if any. One that raises comes last, so that its neighbours are stored first."""
        for future in sorted(
            wait(self.running, _POLL_SECONDS, FIRST_COMPLETED).done, key=lambda own: bool(own.exception())
        ):
            model, outcomes = self.running.pop(future)[0], future.result()
            is_stopped = any(own.status is Status.EXCEEDED and own.seconds > self._share for own in outcomes.values())
            self._cache.mark_slow(self._key(model), is_stopped or model in self._told)
            yield model, outcomes
        for model, started in self.running.values():
            if model not in self._told and time.monotonic() - started >= SHARES * self._share:
                self._tell(model, self._pool.where(model, SHARES * self._share))

    def _tell(self, model: str, stack: str | None) -> None:
        if stack is not None:
            self._told.add(model)
            self._cache.mark_slow(self._key(model), True)
            tqdm.write(
                f"warning: {self._measure} has spent {SHARES * self._share:,g} s on {model} of {self._study.name}, "
                f"{SHARES} times its share, and may go on until the whole budget is spent. If it hangs, stop it, or "
                "add --timeout: finished models are kept, and a rerun takes this one last. It is now at:\n"
                + textwrap.indent(stack, "    "),
                file=sys.stderr,
            )

    def _key(self, model: str) -> str:
        return self._cache.key([self._measure, self._study.name, str(self._study.loader[:3]), model], [])
