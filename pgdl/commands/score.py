import argparse

from pgdl.commands.arguments import add_scoring_options, add_submission, run_options
from pgdl.console import describe_evaluation
from pgdl.evaluation import evaluate
from pgdl.selection import scored_tasks
from pgdl.staging import stage
from pgdl_ingestion.options import parse_settings


def configure(parser: argparse.ArgumentParser) -> None:
    add_submission(parser)
    add_scoring_options(parser)


def run(options: argparse.Namespace) -> int:
    submission = stage(options.submission, parse_settings(options.set))
    tasks = scored_tasks(options.data, options.task, options.test_size)
    evaluation = evaluate([submission], tasks, options.out, run_options(options))
    print(describe_evaluation(evaluation, leave_out=("95% interval", "ceiling")))
    print(f"Predictions, scores and logs are in {options.out}")
    return 0 if evaluation.clean else 1
