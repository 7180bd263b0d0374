"""Arguments that several verbs take."""

import argparse
from pathlib import Path

from pgdl.catalogue import SAMPLE
from pgdl.running import RunOptions
from pgdl_ingestion.environment import Runtime
from pgdl_ingestion.options import add_run_options, count
from pgdl_ingestion.runner import Limits


def path(text: str) -> Path:
    return Path(text).expanduser()


def add_submission(parser: argparse.ArgumentParser) -> None:
    text = f"a folder, a zip or a measure's name (default: {SAMPLE})"
    parser.add_argument("submission", nargs="?", default=SAMPLE, metavar="SUBMISSION", help=text)


def add_data(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--data", type=path, metavar="DIR", help="the tasks (default: public_data/)")


def add_scoring_options(parser: argparse.ArgumentParser) -> None:
    add_data(parser)
    parser.add_argument("--out", type=path, default=Path("results"), metavar="DIR", help="default: results/")
    add_run_options(parser)
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")
    parser.add_argument("--test-size", type=count, metavar="N", help="test examples behind the accuracies")


def run_options(options: argparse.Namespace) -> RunOptions:
    runtime, limits = Runtime(options.python, options.keras), Limits(options.budget, options.timeout)
    return RunOptions(runtime, limits, options.jobs, options.scheduler)
