"""Takes measures through studies: what is cached, what the budget allows, and when there is no point in going on."""

import itertools
import math
import re
import statistics
import sys
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from tqdm import tqdm

from .cache import Cache
from .files import InputError
from .outcome import Call, Job, Outcome, Status
from .pool import Pool
from .results import Run
from .session import LEAST_IMPORT_SECONDS
from .stragglers import Stragglers

KIT_BUDGET = 300.0
FAILURES_TO_STOP = 3

_FEW_MODELS = 256  # so few cost nothing to report after each, and then even a kill loses none
_LEAST_TIMINGS, _MOST_TIMINGS = 3, 100  # to judge the pace by
_NOT_TRIED = Outcome(
    Status.NOT_TRIED, message=f"the first {FAILURES_TO_STOP} failed alike. Debug with `pgdl try`, or add --keep-going."
)


@dataclass(frozen=True)
class Limits:
    budget: float = KIT_BUDGET  # seconds per model, pooled over a study
    timeout: float = math.inf  # seconds for any one model
    keep_going: bool = False  # when the first models all fail alike

    @property
    def share(self) -> float:
        """What a model should take at most. Without a budget, a hang is still worth a word."""
        return self.budget if math.isfinite(self.budget) else KIT_BUDGET


class Runner:
    """Runs come in groups: the measures that share each load of one study's models. `report` hears of each change."""

    def __init__(self, cache: Cache, limits: Limits, report: Callable[[Run], None]) -> None:
        self._cache, self._limits, self._report = cache, limits, report
        self._total = self._done = 0  # of the jobs of all groups
        self._keys: dict[Run, dict[str, str]] = {}
        self._warned: set[Run] = set()

    def prepare(self, runs: Sequence[Run]) -> None:
        """Counts the work, and fills in a task's cached values. A table's stand only once its models are loaded."""
        for run in runs:
            self._keys[run] = {model: self._key(run, model) for model in (run.study.rows if run.code else ())}
            for model, key in self._keys[run].items() if run.study.loader.is_task else ():
                if found := self._cache.get(key):
                    run.add(model, found)
            self._report(run)  # now, so that no file is left over from another submission if this one stops early
        self._total += len(_waiting(runs))

    def compute(self, runs: Sequence[Run], pool: Pool) -> None:
        if not (models := _waiting(runs)):
            return
        study, title = runs[0].study, "the built-in measures" if runs[1:] else runs[0].name
        jobs = Stragglers(pool, self._cache, title, study, self._limits.share)
        waiting, count, reported = deque(jobs.in_order(models)), self._done, time.monotonic()
        style = {"bar_format": "{desc}: {n}/{total} models in all |{bar}| {remaining} left{postfix}", "smoothing": 0.1}
        style |= {"mininterval": 0.1 if sys.stderr.isatty() else 60, "maxinterval": 60}  # a log file needs few lines
        bar = tqdm(None, f"{title} on {study.name}", self._total, leave=False, initial=self._done, **style)
        self._done += len(models)
        try:
            while waiting or jobs.running:
                while waiting and len(jobs.running) < pool.slots():
                    if (job := self._job(runs, waiting.popleft())).calls:
                        jobs.submit(job)
                for model, outcomes in jobs.wait():
                    for run in (run for run in runs if run.name in outcomes):
                        self._record(run, model, outcomes[run.name])
                        bar.set_postfix_str(outcomes[run.name].device, refresh=False)
                    bar.update()
                if bar.n > count and (len(study.rows) <= _FEW_MODELS or time.monotonic() > reported + 1):
                    count, reported = bar.n, self._report_all(runs)
        finally:
            bar.close()
            self._report_all(runs)

    def _report_all(self, runs: Sequence[Run]) -> float:
        for run in runs:
            self._report(run)
        return time.monotonic()

    def _job(self, runs: Sequence[Run], model: str) -> Job:
        study, timeout, calls = runs[0].study, self._limits.timeout, {}
        for run in (run for run in runs if run.lacks(model)):
            cached = None if study.loader.is_task or not run.code else self._cache.get(self._keys[run][model])
            if run.fate or (run.seconds >= run.budget and not cached):
                run.add(model, run.fate or _over_budget(run))
            else:
                calls[run.name] = Call(min(timeout, run.budget - run.seconds), run.arguments, cached)
        longest = max((call.limit for call in calls.values()), default=0)
        load_limit = longest if study.loader.is_task else min(timeout, max(runs[0].budget, LEAST_IMPORT_SECONDS))
        return Job(
            study.name, study.loader, model, study.rows[model], calls, load_limit, study.train_accuracy.get(model)
        )

    def _key(self, run: Run, model: str) -> str:
        """A task's files say what it loads. A table's run has a place, whose record has the digest of what it did."""
        loader, row = run.study.loader, run.study.rows[model]
        if loader.is_task:
            return self._cache.key(run.code, run.study.files(model))
        is_named = not re.fullmatch(r"row \d+", model)
        return self._cache.key([run.code, str(loader.directory), run.study.name, model if is_named else row], [])

    def _record(self, run: Run, model: str, outcome: Outcome) -> None:
        if outcome.status in (Status.NOT_LOADED, Status.DIVERGED):
            return self._leave_out(run, model, outcome)
        if outcome.status is Status.DONE and not outcome.cached:
            is_known = run.code and outcome.reads is not None and (run.study.loader.is_task or outcome.loaded)
            # If a file changed during the run, the value may belong to either version of it.
            if is_known and (key := self._key(run, model)) == self._keys[run][model]:
                self._cache.put(key, outcome)
            if run.seconds + outcome.seconds > run.budget:
                outcome = _over_budget(run, outcome.seconds)
        run.add(model, outcome)
        so_far = run.outcomes.values()
        if outcome.status in (Status.BAD_DATA, Status.SKIPPED):
            run.fate = replace(outcome, seconds=0.0)
        elif len(so_far) >= FAILURES_TO_STOP and not self._limits.keep_going:
            is_alike = (own.status is Status.FAILED and own.cause == outcome.cause for own in so_far)
            run.fate = _NOT_TRIED if all(is_alike) else run.fate
        self._warn_of_budget(run)

    def _leave_out(self, run: Run, model: str, outcome: Outcome) -> None:
        study = run.study
        study.left_out[model] = outcome
        if self._limits.keep_going or any(own.outcomes for own in self._keys if own.study is study):
            return
        if sum(own.status is Status.NOT_LOADED for own in study.left_out.values()) >= FAILURES_TO_STOP:
            raise InputError(
                f"{study.name}: no run that was tried could be loaded. Mend that, or add --keep-going.\n"
                f"{model}: {outcome.message}\n{outcome.traceback}".strip()
            )

    def _warn_of_budget(self, run: Run) -> None:
        """The median leaves out the first model's work for the whole task."""
        latest = itertools.islice(reversed(run.outcomes.values()), _MOST_TIMINGS)
        timings = [outcome.seconds for outcome in latest if outcome.status is Status.DONE]
        left = len(run.study.rows) - len(run.outcomes) if len(timings) >= _LEAST_TIMINGS else 0
        if (
            left
            and (projected := run.seconds + left * statistics.median(timings)) > run.budget
            and run not in self._warned
        ):
            self._warned.add(run)
            tqdm.write(
                f"warning: at this pace {run.name} needs {projected:,.0f} s on {run.study.name}, and the budget is "
                f"{run.budget:,g} s. To lift it, stop and add --budget none; finished models are kept.",
                file=sys.stderr,
            )


def _waiting(runs: Sequence[Run]) -> list[str]:
    return [model for model in runs[0].study.rows if any(run.lacks(model) for run in runs)]


def _over_budget(run: Run, seconds: float = 0.0) -> Outcome:
    return Outcome(Status.EXCEEDED, seconds=seconds, message=f"the task's budget of {run.budget:g} s was spent")
