import argparse

from pgdl.commands._console import describe_evaluation
from pgdl.commands.arguments import add_scoring_options, chosen_tasks, run_options
from pgdl.evaluation._contenders import find_contender, needs_models
from pgdl.evaluation._evaluating import evaluate, write_comparison
from pgdl.submissions._catalogue import MEASURES
from pgdl_ingestion.options import count, parse_settings
from pgdl_scoring.luck import SHUFFLES


def configure(parser: argparse.ArgumentParser) -> None:
    text = "folders, zips, measures' names or folders of .predict files (default: every built-in measure)"
    parser.add_argument("submissions", nargs="*", metavar="SUBMISSION", help=text)
    add_scoring_options(parser)
    parser.add_argument("--baseline", metavar="NAME", help="one of the submissions, in place of jacobian")
    parser.add_argument("--shuffles", type=count, default=SHUFFLES, metavar="N", help=f"at least (default: {SHUFFLES})")


def run(options: argparse.Namespace) -> int:
    settings = parse_settings(options.set)
    contenders = [find_contender(argument, settings) for argument in dict.fromkeys(options.submissions or MEASURES)]
    tasks = chosen_tasks(options, needs_models(contenders))
    evaluation = evaluate(
        contenders, tasks, options.out, run_options(options), options.baseline, options.shuffles, keep_going=True
    )
    print(describe_evaluation(evaluation, leave_out=("k", "p")))
    if evaluation.comparisons:
        write_comparison(options.out, evaluation)
        print(f"Wrote {options.out / 'comparison.csv'} and {options.out / 'report.html'}")
    return 0 if evaluation.clean else 1
