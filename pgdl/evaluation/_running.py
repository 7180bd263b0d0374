"""Runs one submission, here or on a cluster."""

import os
import sys
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from pgdl.resources import cache_folder
from pgdl_ingestion._progress import Progress
from pgdl_ingestion.cache import Cache
from pgdl_ingestion.environment import Runtime
from pgdl_ingestion.files import InputError
from pgdl_ingestion.pool import LocalPool, Pool
from pgdl_ingestion.runner import Limits, Runner, TaskRun
from pgdl_ingestion.submission import Submission
from pgdl_ingestion.summary import describe_run
from pgdl_ingestion.tasks import Task


@dataclass(frozen=True)
class RunOptions:
    runtime: Runtime = field(default_factory=Runtime)
    limits: Limits = field(default_factory=Limits)
    jobs: int = 1
    scheduler: str | None = None


def count_uncached(submissions: Sequence[Submission], tasks: Sequence[Task], options: RunOptions) -> int:
    """For the progress bar. A cluster of other machines may have more to do."""
    count, cache, nowhere = 0, Cache(cache_folder()), Path(os.devnull)
    for submission in submissions if options.scheduler is None else ():
        with closing(LocalPool(submission, options.runtime, nowhere)) as pool:
            count += Runner(submission, pool, cache, nowhere, options.limits).uncached(tasks)
    return count if options.scheduler is None else len(submissions) * sum(len(task.models) for task in tasks)


def run_submission(
    submission: Submission, tasks: Sequence[Task], out: Path, options: RunOptions, progress: Progress | None = None
) -> list[TaskRun]:
    """Writes the .predict files and the log into `out`, and says how each task went."""
    with closing(_pool(submission, out / "ingestion.log", options)) as pool:
        runner = Runner(submission, pool, Cache(cache_folder()), out, options.limits, allow_variants=True)
        runs = runner.run(tasks, progress)
    for run in runs:
        print(describe_run(submission.name, run), file=sys.stderr)
    return runs


def _pool(submission: Submission, log: Path, options: RunOptions) -> Pool:
    if options.scheduler is None:
        return LocalPool(submission, options.runtime, log, options.jobs)
    if options.jobs > 1:
        raise InputError("--jobs starts workers here, and --scheduler uses a cluster's. Give one of them.")
    try:
        from pgdl.evaluation._cluster import ClusterPool
    except ModuleNotFoundError:
        raise InputError("--scheduler needs Dask. Install pgdl with its `cluster` extra.") from None
    return ClusterPool(submission, options.runtime, log, options.scheduler)
