"""Runs one submission, here or on a cluster."""

import sys
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from pgdl.resources import cache_folder
from pgdl_ingestion.cache import Cache
from pgdl_ingestion.environment import Runtime
from pgdl_ingestion.files import InputError
from pgdl_ingestion.pool import LocalPool, Pool
from pgdl_ingestion.progress import Progress
from pgdl_ingestion.runner import CacheKeys, Limits, Runner, TaskRun
from pgdl_ingestion.submission import Submission
from pgdl_ingestion.summary import describe_run
from pgdl_ingestion.tasks import Task


@dataclass(frozen=True)
class RunOptions:
    runtime: Runtime = field(default_factory=Runtime)
    limits: Limits = field(default_factory=Limits)
    jobs: int = 1
    scheduler: str | None = None


def local_keys(submission: Submission, options: RunOptions) -> CacheKeys | None:
    """None on a cluster, whose machines must be asked what they are."""
    if options.scheduler is not None:
        return None
    return CacheKeys(Cache(cache_folder()), submission, [options.runtime.fingerprint(submission.framework)])


def run_submission(
    submission: Submission,
    tasks: Sequence[Task],
    out: Path,
    options: RunOptions,
    progress: Progress | None = None,
    keys: CacheKeys | None = None,
) -> list[TaskRun]:
    """Writes the .predict files and the log into `out`, and says how each task went."""
    with closing(open_pool(submission, out / "ingestion.log", options)) as pool:
        runner = Runner(submission, pool, Cache(cache_folder()), out, options.limits, allow_variants=True)
        runs = runner.run(tasks, progress, keys)
    for run in runs:
        print(describe_run(submission.name, run), file=sys.stderr)
    return runs


def open_pool(submission: Submission, log: Path, options: RunOptions) -> Pool:
    if options.scheduler is None:
        return LocalPool(submission, options.runtime, log, options.jobs)
    if options.jobs > 1:
        raise InputError("--jobs starts workers here, and --scheduler uses a cluster's. Give one of them.")
    try:
        from pgdl.studies.cluster import ClusterPool
    except ModuleNotFoundError:
        raise InputError("--scheduler needs Dask. Install pgdl with its `cluster` extra.") from None
    return ClusterPool(submission, options.runtime, log, options.scheduler)
