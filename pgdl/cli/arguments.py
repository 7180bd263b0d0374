"""Arguments that several verbs take."""

import argparse
from pathlib import Path
from typing import Any

from pgdl.api.request import Request
from pgdl.submissions.catalogue import SAMPLE
from pgdl_ingestion.environment import Runtime
from pgdl_ingestion.files import InputError
from pgdl_ingestion.options import add_run_options, count


def path(text: str) -> Path:
    return Path(text).expanduser()


def seeds(text: str) -> list[int]:
    return list(dict.fromkeys(map(int, text.split(",")))) if "," in text else list(range(count(text)))


def add_submission(parser: argparse.ArgumentParser) -> None:
    text = f"a folder, a zip or a measure's name, perhaps with [VARIANT] and :KEY=VALUE (default: {SAMPLE})"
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


def runtime_of(options: argparse.Namespace) -> Runtime:
    return Runtime(options.python, options.keras)


def request_of(options: argparse.Namespace, **more: Any) -> Request:
    """The flags have the names of its fields, but for --task and --no-baseline."""
    if getattr(options, "no_baseline", False):
        if getattr(options, "baseline", None):
            raise InputError("Give --baseline or --no-baseline, not both.")
        more["baseline"] = False
    return Request.among(vars(options), tasks=options.task, **more)
