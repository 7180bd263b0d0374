import argparse

from pgdl.commands._console import describe_evaluation, wrapped
from pgdl.commands._table_options import add_table_options, names, table_choices
from pgdl.commands.arguments import add_scoring_options, chosen_tasks, path, run_options
from pgdl.evaluation._contenders import find_contender, needs_models
from pgdl.evaluation._evaluating import Evaluation, evaluate, evaluate_entries, write_comparison
from pgdl.submissions._catalogue import MEASURES
from pgdl.tables._runs import open_table
from pgdl.tables._study import read_study
from pgdl_ingestion.files import InputError
from pgdl_ingestion.options import count, parse_settings
from pgdl_ingestion.submission import mark_output
from pgdl_scoring.luck import SHUFFLES


def configure(parser: argparse.ArgumentParser) -> None:
    text = "folders, zips, measures' names or folders of .predict files (default: every built-in measure)"
    parser.add_argument("submissions", nargs="*", metavar="SUBMISSION", help=text)
    add_scoring_options(parser)
    parser.add_argument("--baseline", metavar="NAME", help="one of the submissions, in place of jacobian")
    parser.add_argument("--shuffles", type=count, default=SHUFFLES, metavar="N", help=f"at least (default: {SHUFFLES})")
    table = parser.add_argument_group("a table of runs, in place of submissions and tasks")
    table.add_argument("--table", type=path, metavar="FILE", help="CSV or .xlsx, with one row per run")
    table.add_argument("--measures", action="extend", type=names, default=[], metavar="A,B", help="their columns")
    add_table_options(table, ("train_acc", "test_acc", "gap"))


def run(options: argparse.Namespace) -> int:
    evaluation = _of_table(options) if options.table else _of_submissions(options)
    print(describe_evaluation(evaluation, leave_out=("k", "p")))
    if evaluation.comparisons:
        write_comparison(options.out, evaluation)
        print(f"Wrote {options.out / 'comparison.csv'} and {options.out / 'report.html'}")
    return 0 if evaluation.clean else 1


def _of_submissions(options: argparse.Namespace) -> Evaluation:
    if any((options.measures, options.hyperparameters, options.bins, options.train_acc, options.test_acc, options.gap)):
        raise InputError("The flags for a table's columns need --table FILE.")
    settings = parse_settings(options.set)
    contenders = [find_contender(argument, settings) for argument in dict.fromkeys(options.submissions or MEASURES)]
    tasks = chosen_tasks(options, needs_models(contenders))
    return evaluate(
        contenders, tasks, options.out, run_options(options), options.baseline, options.shuffles, keep_going=True
    )


def _of_table(options: argparse.Namespace) -> Evaluation:
    if any((options.submissions, options.data, options.task, options.set)):
        raise InputError("--table holds the runs and the values. Give no submissions, --data, --task or --set with it.")
    choices = table_choices(options)
    sheet = open_table(options.table, choices, options.measures)
    reference, entries = read_study(sheet, options.table.stem, options.measures, choices)
    print("\n".join(map(wrapped, reference.notes)))
    mark_output(options.out)
    return evaluate_entries(reference, entries, options.baseline, options.shuffles)
