"""Computes measures for a table's rows, whose models the user's own function loads: in workers, or in this process."""

import hashlib
import math
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pgdl.resources import MEASURES_PACKAGE, TEMPLATES, cache_folder
from pgdl.studies.functions import Function
from pgdl.studies.row_cache import Row, RowCache
from pgdl.studies.running import RunOptions, open_pool
from pgdl.submissions.catalogue import BUILT_IN
from pgdl.submissions.staging import without_library
from pgdl_ingestion.cache import Cache
from pgdl_ingestion.outcome import Outcome, RowJob, Status
from pgdl_ingestion.progress import Progress
from pgdl_ingestion.runner import FAILURES_TO_STOP, TaskRun, over_budget
from pgdl_ingestion.session import SubmissionError
from pgdl_ingestion.stragglers import Stragglers
from pgdl_ingestion.submission import ENTRY_FILE, Loader, Submission
from pgdl_ingestion.tasks import Task
from pgdl_ingestion.worker.entry import as_value
from pgdl_ingestion.worker.loader_backend import as_pair


@dataclass
class Study:
    """One task's rows, by their names, and how they went."""

    name: str
    rows: Mapping[str, Row]
    runs: dict[str, TaskRun] = field(default_factory=dict)  # by measure
    left_out: dict[str, Outcome] = field(default_factory=dict)  # rows that do not load, or have diverged

    def start(self, measure: str, budget: float) -> TaskRun:
        self.runs[measure] = TaskRun(Task(self.name, Path(), (), tuple(self.rows)), budget * len(self.rows))
        return self.runs[measure]

    def is_finished_by(self, run: TaskRun) -> bool:
        done = {name for name, outcome in run.outcomes.items() if outcome.status is Status.DONE}
        return set(self.rows) <= done | set(self.left_out)


def built_in_name(measure: Submission) -> str | None:
    return (
        measure.source.removeprefix(BUILT_IN)
        if (measure.source or "").startswith(BUILT_IN) and measure.source
        else None
    )


def compute_in_workers(
    measures: Sequence[Submission], studies: Sequence[Study], loader: Loader, log: Path, options: RunOptions
) -> None:
    """The built-in measures share a worker, and one load of each row. Any other has its own."""
    host = Submission("the built-in measures", {ENTRY_FILE: (TEMPLATES / "built_in_host.py").read_bytes()})
    groups = [
        (host, list(filter(built_in_name, measures))),
        *((own, [own]) for own in measures if not built_in_name(own)),
    ]
    progress = Progress(0)
    for submission, members in (group for group in groups if group[1]):
        with closing(open_pool(replace(without_library(submission), loader=loader), log, options)) as pool:
            cache = RowCache(Cache(cache_folder()), loader, pool.fingerprint())
            try:
                for study in studies:
                    _compute(study, members, cache, pool, options, progress)
            except SubmissionError as error:
                print(f"error: {error}", file=sys.stderr)


def _compute(
    study: Study, measures: Sequence[Submission], cache: RowCache, pool: Any, options: RunOptions, progress: Progress
) -> None:
    limits, codes = options.limits, {measure.name: _code_of(measure) for measure in measures}
    runs = {measure.name: study.start(measure.name, limits.budget) for measure in measures}
    for name, row in study.rows.items():
        for label, run in runs.items():
            if found := cache.get(row, codes[label]):
                run.add(name, found)

    def job_for(name: str) -> RowJob:
        calls = {}
        for measure in (measure for measure in measures if name not in runs[measure.name].outcomes):
            run, built_in = runs[measure.name], built_in_name(measure)
            if run.seconds >= run.budget:
                run.add(name, over_budget(run))
            else:
                arguments = {"name": built_in, "settings": measure.settings} if built_in else {}
                calls[measure.name] = arguments, min(limits.timeout, run.budget - run.seconds)
        return RowJob(dict(study.rows[name].values), calls)

    title = measures[0].name if len(measures) == 1 else "measures"
    jobs = Stragglers(pool, Cache(cache_folder()), title, study.name, Path.cwd(), limits.share)
    waiting = jobs.in_order(
        name
        for name in study.rows
        if name not in study.left_out and any(name not in run.outcomes for run in runs.values())
    )
    running: dict[Future[Outcome], tuple[str, RowJob]] = {}
    with progress.bar(f"{title} on {study.name}", len(waiting)) as bar:
        progress.done += len(waiting)
        while waiting or running:
            while waiting and len(running) < pool.slots():
                if (job := job_for(name := waiting.pop(0))).calls:
                    running[jobs.submit(name, job)] = name, job
            for future in jobs.wait():
                (name, job), outcome = running.pop(future), future.result()
                for label in job.calls:
                    own = outcome.parts.get(label, outcome)
                    if own.status is Status.DONE:
                        cache.put(study.rows[name], codes[label], own)
                    _record(study, name, runs[label], own, waiting, limits.keep_going)
                bar.update()
            is_hopeless = len(study.left_out) >= FAILURES_TO_STOP and not any(
                run.outcomes for run in study.runs.values()
            )
            if is_hopeless and not limits.keep_going:
                waiting.clear()


def _record(study: Study, name: str, run: TaskRun, outcome: Outcome, waiting: Sequence[str], keep_going: bool) -> None:
    if outcome.status is Status.BAD_DATA:
        study.left_out.setdefault(name, outcome)
        return
    run.add(name, outcome)
    if fate := run.fate_of_the_rest(outcome, keep_going):
        run.outcomes.update({other: fate for other in waiting if other not in run.outcomes})


def _code_of(measure: Submission) -> str:
    """A built-in measure also depends on how pgdl reads models and data."""
    ours = (
        sorted([*MEASURES_PACKAGE.rglob("*.py"), *Path(__file__).parent.glob("*.py")]) if built_in_name(measure) else []
    )
    return hashlib.sha256(b"".join([measure.digest.encode(), *map(Path.read_bytes, ours)])).hexdigest()


def compute_here(measures: Sequence[Submission | Function], studies: Sequence[Study], load: Callable[..., Any]) -> None:
    """For functions and built-in measures. Nothing is cached, and an error is raised as it is, for a debugger."""
    from pgdl.studies.measuring import ModelAndData
    from pgdl_measures.data.readers.checks import Diverged
    from pgdl_measures.networks.base import Unsupported

    for study in studies:
        runs = [study.start(measure.name, math.inf) for measure in measures]
        with Progress(0).bar(study.name, len(study.rows)) as bar:
            for name, row in study.rows.items():
                pair = ModelAndData(*as_pair(load(dict(row.values)))) if name not in study.left_out else None
                for measure, run in zip(measures, runs, strict=True):
                    if pair is None or run.skipped:
                        continue
                    started, pair.cautions = time.monotonic(), {}
                    try:
                        if isinstance(measure, Function):
                            value = as_value(pair.own_value(measure.function, {}))
                        else:
                            value = pair.value(built_in_name(measure) or "", measure.settings)
                        outcome = Outcome(Status.DONE, value, time.monotonic() - started, "", " ".join(pair.cautions))
                    except (Diverged, Unsupported) as error:
                        status = Status.BAD_DATA if isinstance(error, Diverged) else Status.SKIPPED
                        outcome = Outcome(status, message=str(error))
                    except Exception as error:
                        error.add_note(f"In {measure.name}, on {study.name}: {name}.")
                        raise
                    _record(study, name, run, outcome, (), keep_going=True)
                bar.update()
