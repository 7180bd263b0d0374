"""Arguments that several verbs take."""

import argparse
from pathlib import Path

from pgdl.studies.running import RunOptions
from pgdl.submissions.catalogue import SAMPLE
from pgdl.tasks.selection import ScoredTask, scored_tasks
from pgdl_ingestion.environment import Runtime
from pgdl_ingestion.options import add_run_options, count
from pgdl_ingestion.runner import Limits


def path(text: str) -> Path:
    return Path(text).expanduser()


def seeds(text: str) -> list[int]:
    return list(dict.fromkeys(map(int, text.split(",")))) if "," in text else list(range(count(text)))


def add_submission(parser: argparse.ArgumentParser) -> None:
    text = f"a folder, a zip or a measure's name, perhaps with :KEY=VALUE (default: {SAMPLE})"
    parser.add_argument("submission", nargs="?", default=SAMPLE, metavar="SUBMISSION", help=text)


def add_data(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--data", type=path, metavar="DIR", help="the tasks (default: public_data/)")


def add_scoring_options(parser: argparse.ArgumentParser) -> None:
    add_data(parser)
    parser.add_argument("--out", type=path, default=Path("results"), metavar="DIR", help="default: results/")
    add_run_options(parser)
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")
    add_test_size(parser)


def add_no_baseline(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--no-baseline", action="store_true", help="do not run jacobian beside it")


def add_test_size(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--test-size", type=count, metavar="N", help="test examples behind the accuracies")


def chosen_tasks(options: argparse.Namespace, models_needed: bool = True) -> list[ScoredTask]:
    return scored_tasks(options.data, options.task, options.test_size, models_needed)


def runtime_of(options: argparse.Namespace) -> Runtime:
    return Runtime(options.python, options.keras)


def run_options(options: argparse.Namespace) -> RunOptions:
    limits = Limits(options.budget, options.timeout, getattr(options, "keep_going", False))
    return RunOptions(runtime_of(options), limits, options.jobs, options.scheduler)
