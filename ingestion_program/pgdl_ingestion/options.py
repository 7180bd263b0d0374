"""The flags that ingestion.py and the pgdl commands share, and how both end on an error."""

import argparse
import ast
import json
import math
import sys
from collections.abc import Callable, Iterable
from typing import Any

from .files import InputError, is_full_disk
from .runner import KIT_BUDGET


def add_task_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--task", action="extend", type=_names, default=[], help="only this task (repeatable)")


def add_settings_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--set", action="append", default=[], metavar="KEY=VALUE", help="a keyword argument of complexity (repeatable)"
    )


def add_runtime_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--python", metavar="PATH", help="run the submission with this interpreter")
    parser.add_argument("--keras", type=int, choices=(2, 3), default=2, help="the Keras API (default: 2)")


def add_limit_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--budget",
        type=seconds,
        default=KIT_BUDGET,
        metavar="SECONDS",
        help="per model, pooled over a task; 'none' or 0 lifts it (default: 300)",
    )
    parser.add_argument("--timeout", type=seconds, default=math.inf, metavar="SECONDS", help="for any one model")


def add_run_options(parser: argparse.ArgumentParser) -> None:
    add_task_option(parser)
    add_settings_option(parser)
    add_runtime_options(parser)
    add_limit_options(parser)
    parser.add_argument("--jobs", type=count, default=1, metavar="N", help="workers on this machine, one per GPU")
    parser.add_argument("--keep-going", action="store_true", help="try every model, even if the first ones all fail")


def seconds(text: str) -> float:
    value = math.inf if text.lower() == "none" else float(text)
    if not value >= 0:
        raise argparse.ArgumentTypeError("give a positive number of seconds, or 'none'")
    return value or math.inf


def count(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("give a whole number from 1 up")
    return int(text)


def _names(text: str) -> list[str]:
    return [name for name in text.split(",") if name]


def parse_settings(assignments: Iterable[str]) -> dict[str, Any]:
    return {key: parse_value(text) for key, text in map(split_assignment, assignments)}


def split_assignment(assignment: str) -> tuple[str, str]:
    key, equals, text = assignment.partition("=")
    if not equals or not key.strip().isidentifier():
        raise InputError(f"{assignment!r} is not a setting. Write KEY=VALUE, such as seed=1.")
    return key.strip(), text


def parse_value(text: str) -> Any:
    """A JSON or Python literal. Anything else is text."""
    for parse in (json.loads, ast.literal_eval):
        try:
            return json.loads(json.dumps(parse(text), allow_nan=False))
        except (ValueError, SyntaxError, TypeError, RecursionError):
            continue
    return text


def exit_status(command: Callable[[], int], user_errors: tuple[type[Exception], ...] = (InputError,)) -> int:
    """Runs a command. What the user can mend gets a short message in place of a traceback."""
    try:
        return command()
    except user_errors as error:
        message = str(error)
    except BrokenPipeError:  # the reader of the output, such as `head`, has left
        return 141
    except OSError as error:
        full = is_full_disk(error)
        fix = "Free some space and run again; finished work is kept" if full else "Check the path and its permissions"
        message = f"{error.filename or 'a file'}: {error.strerror or error}. {fix}."
    except KeyboardInterrupt:
        print("\nInterrupted. Finished work is kept: run the same command to go on.", file=sys.stderr)
        return 130
    print(f"error: {message}", file=sys.stderr)
    return 1
