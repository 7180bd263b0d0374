import argparse
import math

from pgdl.cli.arguments import add_data, add_submission, runtime_of
from pgdl.submissions.staging import stage
from pgdl.submissions.trying import choose_models, projected_seconds, try_models
from pgdl.tasks.selection import input_tasks
from pgdl_ingestion import options as shared
from pgdl_ingestion.runner import KIT_BUDGET


def configure(parser: argparse.ArgumentParser) -> None:
    add_submission(parser)
    shared.add_settings_option(parser)
    add_data(parser)
    shared.add_task_option(parser)
    text = "such as 7 or model_7 (repeatable; default: the smallest and the largest)"
    parser.add_argument("--model", action="extend", type=lambda text: text.split(","), default=[], help=text)
    parser.add_argument("--pdb", action="store_true", help="open the debugger at an exception")
    parser.add_argument("--budget", type=shared.seconds, default=KIT_BUDGET, metavar="SECONDS", help="per model")
    shared.add_runtime_options(parser)


def run(options: argparse.Namespace) -> int:
    submission = stage(options.submission, shared.parse_settings(options.set))
    task, *others = input_tasks(options.data, options.task)
    models = choose_models(task, options.model)
    print(
        f"Trying {submission.name} on {task.name}" + ", the first task: --task picks another" * bool(others), flush=True
    )
    trials = try_models(submission, task, models, runtime_of(options), options.pdb)
    if len(trials) < len(models):
        return 1
    seconds, budget = projected_seconds(trials, len(task.models)), options.budget * len(task.models)
    verdict = f", {'within' if seconds <= budget else 'BEYOND'} the budget of {budget:,g} s" * math.isfinite(budget)
    print(f"All {len(task.models)} models would take about {seconds:,.0f} s{verdict}.")
    return 0
