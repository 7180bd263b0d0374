import argparse
from pathlib import Path

from pgdl.cli.arguments import add_data, add_submission, runtime_of
from pgdl.competition import packing
from pgdl.competition.checking import MODELS_TRIED, check_zip
from pgdl.submissions.staging import stage
from pgdl.tasks.selection import input_tasks
from pgdl_ingestion import options as shared
from pgdl_ingestion.runner import Limits


def configure(parser: argparse.ArgumentParser) -> None:
    add_submission(parser)
    shared.add_settings_option(parser)
    parser.add_argument("--select", metavar="KEY", help="the variant to send, if complexity returns a dict")
    text = "send this file or folder although it looks like a credential, or lies outside (repeatable)"
    parser.add_argument("--include", action="append", default=[], metavar="PATH", help=text)
    add_data(parser)
    shared.add_task_option(parser)
    shared.add_runtime_options(parser)
    shared.add_limit_options(parser)
    text = f"models to try per task (default: {MODELS_TRIED})"
    parser.add_argument("--models", type=shared.count, default=MODELS_TRIED, metavar="N", help=text)


def run(options: argparse.Namespace) -> int:
    return 0 if passes(*zip_to_send(options, is_checked=True), options) else 1


def zip_to_send(options: argparse.Namespace, is_checked: bool, output: Path | None = None) -> tuple[str, bytes]:
    """The submission's name and zip."""
    submission, tasks = (
        stage(options.submission, shared.parse_settings(options.set)),
        input_tasks(options.data, options.task),
    )
    given = options.select, options.include, tasks, runtime_of(options), output, is_checked
    return submission.name, packing.zip_to_send(submission, *given)


def passes(name: str, content: bytes, options: argparse.Namespace) -> bool:
    runtime, limits = runtime_of(options), Limits(options.budget, options.timeout)
    findings = check_zip(name, content, input_tasks(options.data, options.task), runtime, limits, options.models)
    for line in [*findings.notes, *(f"problem: {problem}" for problem in findings.problems)]:
        print(line)
    print(f"{name}: {'NOT ready for the platform' if findings.problems else 'passed the check'}")
    return not findings.problems
