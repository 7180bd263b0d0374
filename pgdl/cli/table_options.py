"""The flags that say how to read a table of runs."""

import argparse
from collections.abc import Iterable
from typing import Any

from pgdl.cli.arguments import path
from pgdl.tables.choices import Choices
from pgdl_scoring.design import ALL_COLUMNS

ROLES = ("train_acc", "test_acc", "gap", "checkpoint", "initial_checkpoint")


def names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def add_study_options(parser: argparse.ArgumentParser) -> None:
    table = parser.add_argument_group("a table of runs, in place of tasks")
    table.add_argument("--table", type=path, metavar="FILE", help="CSV or .xlsx, with one row per run")
    text = "columns with values of measures, or patterns such as 'complexity.*'; -A negates A"
    table.add_argument("--measures", action="extend", type=names, default=[], metavar="A,B", dest="columns", help=text)
    text = "runs this code of yours, to get a row's model and training data; each SUBMISSION is then computed"
    table.add_argument("--load", metavar="FILE.py:FUNCTION", help=text)
    add_table_options(table, ("train_acc", "test_acc", "gap"))


def add_table_options(parser: Any, roles: Iterable[str]) -> None:
    for role in roles:
        parser.add_argument(f"--{role.replace('_', '-')}", metavar="COLUMN", help=f"default: {role}, or a name like it")
    text = "these columns and no others; a pattern such as 'hp.*' names several (default: see the manual)"
    parser.add_argument("--hyperparameters", action="extend", type=names, metavar="A,B", help=text)
    text = "bins for continuous hyperparameters, or for the one named; 0 for none (repeatable)"
    parser.add_argument("--bins", action="append", type=_bins, default=[], metavar="[NAME=]N", help=text)
    text = "only the rows where this comparison holds, such as 'train_acc>0.99' (repeatable)"
    parser.add_argument("--where", action="append", default=[], metavar="CONDITION", help=text)


def table_choices(options: argparse.Namespace) -> Choices:
    columns = {role: getattr(options, role, None) for role in ROLES}
    return Choices(columns, options.hyperparameters, dict(options.bins), options.test_size, options.where)


def _bins(text: str) -> tuple[str, int]:
    name, _, count = text.rpartition("=")
    return name or ALL_COLUMNS, int(count)
