import argparse
import math

from pgdl.cli.arguments import add_data, add_study_options, add_submission, add_test_size, request_of
from pgdl.submissions.staging import stage
from pgdl.submissions.trying import choose_models, projected_seconds, try_models
from pgdl_ingestion import options as shared
from pgdl_ingestion.runner import KIT_BUDGET


def configure(parser: argparse.ArgumentParser) -> None:
    add_submission(parser)
    shared.add_settings_option(parser)
    add_data(parser)
    shared.add_task_option(parser)
    text = "such as 7, model_7 or a run's name (repeatable; default: two of them)"
    parser.add_argument("--model", action="extend", type=lambda text: text.split(","), default=[], help=text)
    parser.add_argument("--pdb", action="store_true", help="open the debugger at an exception")
    parser.add_argument("--budget", type=shared.seconds, default=KIT_BUDGET, metavar="SECONDS", help="per model")
    shared.add_runtime_options(parser)
    add_test_size(parser)
    add_study_options(parser)


def run(options: argparse.Namespace) -> int:
    request, submission = request_of(options), stage(options.submission, shared.parse_settings(options.set))
    study, *others = request.studies(submission)
    hint = f", the first task: {'--where' if options.table else '--task'} picks another" * bool(others)
    print(f"Trying {submission.name} on {study.name}{hint}", flush=True)
    trials = try_models(submission, study, choose_models(study, options.model), request.options.runtime, options.pdb)
    seconds, budget = projected_seconds(trials, len(study.rows)), options.budget * len(study.rows)
    verdict = f", {'within' if seconds <= budget else 'BEYOND'} the budget of {budget:,g} s" * math.isfinite(budget)
    print(f"All {len(study.rows)} models would take about {seconds:,.0f} s{verdict}.")
    return 0
