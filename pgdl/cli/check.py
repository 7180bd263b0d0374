import argparse
from pathlib import Path

from pgdl.cli.arguments import add_data, add_submission, runtime_of
from pgdl.competition.checking import MODELS_TRIED, check_zip
from pgdl.competition.packing import pack, select
from pgdl.submissions.staging import stage
from pgdl.tasks.selection import input_tasks
from pgdl_ingestion import options as shared
from pgdl_ingestion.runner import Limits
from pgdl_ingestion.submission import Submission


def configure(parser: argparse.ArgumentParser) -> None:
    add_submission(parser)
    shared.add_settings_option(parser)
    parser.add_argument("--select", metavar="KEY", help="the variant to send, if complexity returns a dict")
    add_data(parser)
    shared.add_task_option(parser)
    shared.add_runtime_options(parser)
    shared.add_limit_options(parser)
    text = f"models to try per task (default: {MODELS_TRIED})"
    parser.add_argument("--models", type=shared.count, default=MODELS_TRIED, metavar="N", help=text)


def run(options: argparse.Namespace) -> int:
    submission = staged(options)
    return 0 if passes(submission.name, zip_to_send(submission, options), options) else 1


def staged(options: argparse.Namespace) -> Submission:
    submission = stage(options.submission, shared.parse_settings(options.set))
    if getattr(options, "select", None) is None:
        return submission
    return select(submission, options.select, input_tasks(options.data, options.task)[0], runtime_of(options))


def zip_to_send(submission: Submission, options: argparse.Namespace) -> bytes:
    """A zip is taken as it is, faults and all, unless there is something to bake into it."""
    given = Path(options.submission).expanduser()
    if given.is_file() and not submission.settings and getattr(options, "select", None) is None:
        return given.read_bytes()
    return pack(submission, runtime_of(options))


def passes(name: str, content: bytes, options: argparse.Namespace) -> bool:
    runtime, limits = runtime_of(options), Limits(options.budget, options.timeout)
    findings = check_zip(name, content, input_tasks(options.data, options.task), runtime, limits, options.models)
    for line in [*findings.notes, *(f"problem: {problem}" for problem in findings.problems)]:
        print(line)
    print(f"{name}: {'NOT ready for the platform' if findings.problems else 'passed the check'}")
    return not findings.problems
