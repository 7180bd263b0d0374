"""The kit's ingestion command line."""

import argparse
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from .cache import Cache
from .environment import Runtime
from .files import InputError
from .options import add_run_options, exit_status, parse_settings
from .ownership import Owner, claim, origin_of
from .pool import LocalPool
from .results import Run, describe_run, unchosen_variants
from .run_record import recorded
from .runner import Limits, Runner
from .session import require_supported
from .submission import read_submission
from .tasks import find_tasks, select_tasks


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description="Runs a submission on every model and writes OUTPUT/<task>.predict.")
    parser.add_argument("input", type=Path, metavar="INPUT", help="input_data, or its parent")
    parser.add_argument("output", type=Path, metavar="OUTPUT")
    parser.add_argument("program", metavar="INGESTION_DIR", help="part of the kit's command line; not read")
    parser.add_argument("submission", type=Path, metavar="SUBMISSION_DIR", help="a folder or a zip")
    add_run_options(parser)
    parser.add_argument("--cache", type=Path, metavar="DIR", help="for finished values (default: OUTPUT/.cache)")
    options = parser.parse_args(arguments)
    return exit_status(recorded(options.output)(lambda: _ingest(options)))


def _ingest(options: argparse.Namespace) -> int:
    tasks = select_tasks(find_tasks(options.input), options.task)
    submission = read_submission(options.submission, parse_settings(options.set))
    claim(options.output, Owner.of(submission, {task.name: origin_of(task) for task in tasks}))
    for task in tasks:
        require_supported(submission, task.study)

    def report(run: Run) -> None:
        run.write(options.output)
        if run.variants:
            raise InputError(f"{run.name}: {unchosen_variants(run.variants)}")

    limits = Limits(options.budget, options.timeout, options.keep_going)
    runtime = Runtime(options.python, options.keras)
    runner = Runner(Cache(options.cache or options.output / ".cache"), limits, report)
    with closing(LocalPool(submission, runtime, options.output / "ingestion.log", options.jobs)) as pool:
        code = [submission.digest, pool.fingerprint(submission.framework)]
        runs = [Run(submission.name, task.study, code, limits.budget * len(task.models)) for task in tasks]
        for run in runs:
            runner.prepare([run])
        for run in runs:
            runner.compute([run], pool)
    for run in runs:
        print(describe_run(run))
    print(f"Predictions and the log are in {options.output}")
    return 0 if all(run.complete for run in runs) else 1
