import argparse
from pathlib import Path

from pgdl.cli.arguments import add_data, add_submission, runtime_of
from pgdl.competition.checking import MODELS_TRIED, check_zip
from pgdl.competition.contents import members_of, require_no_credentials
from pgdl.competition.packing import finished_zip, without_file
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
    """The submission's name and zip. Unless it goes to a new `output`, a zip is taken as it is, faults and all."""
    submission = stage(options.submission, shared.parse_settings(options.set))
    given = Path(options.submission).expanduser()
    # The check would find a dict too, so only a key that is given needs a model of its own then.
    task = (
        None
        if is_checked and options.select is submission.variant is None
        else input_tasks(options.data, options.task)[0]
    )
    submission = without_file(submission, output) if output else submission
    content = finished_zip(submission, options.select, options.include, task, runtime_of(options))
    if given.is_file() and not (output or submission.settings) and options.select is None:
        content = given.read_bytes()
        require_no_credentials(submission.name, members_of(content), options.include)
    return submission.name, content


def passes(name: str, content: bytes, options: argparse.Namespace) -> bool:
    runtime, limits = runtime_of(options), Limits(options.budget, options.timeout)
    findings = check_zip(name, content, input_tasks(options.data, options.task), runtime, limits, options.models)
    for line in [*findings.notes, *(f"problem: {problem}" for problem in findings.problems)]:
        print(line)
    print(f"{name}: {'NOT ready for the platform' if findings.problems else 'passed the check'}")
    return not findings.problems
