import argparse

from pgdl.commands.arguments import add_no_baseline, add_scoring_options, chosen_tasks, path, run_options
from pgdl.commands.console import describe_evaluation, wrapped
from pgdl.commands.table_options import add_table_options, names, table_choices
from pgdl.evaluation.contenders import find_contender, needs_models
from pgdl.evaluation.evaluating import evaluate, evaluate_studies
from pgdl.evaluation.result import Evaluation
from pgdl.reporting.writing import write_comparison
from pgdl.submissions.catalogue import MEASURES
from pgdl.tables.runs import open_table
from pgdl.tables.study import read_studies
from pgdl_ingestion.files import InputError
from pgdl_ingestion.options import count, parse_settings
from pgdl_scoring.luck import SHUFFLES


def configure(parser: argparse.ArgumentParser) -> None:
    text = "folders, zips or measures, perhaps with :KEY=VALUE; or folders of .predict files (default: every measure)"
    parser.add_argument("submissions", nargs="*", metavar="SUBMISSION", help=text)
    add_scoring_options(parser)
    parser.add_argument("--baseline", metavar="NAME", help="one of the submissions, in place of jacobian")
    add_no_baseline(parser)
    parser.add_argument("--published", action="store_true", help="on official tasks, show published scores too")
    parser.add_argument("--shuffles", type=count, default=SHUFFLES, metavar="N", help=f"at least (default: {SHUFFLES})")
    table = parser.add_argument_group("a table of runs, in place of submissions and tasks")
    table.add_argument("--table", type=path, metavar="FILE", help="CSV or .xlsx, with one row per run")
    table.add_argument("--measures", action="extend", type=names, default=[], metavar="A,B", help="their columns")
    add_table_options(table, ("train_acc", "test_acc", "gap"))


def run(options: argparse.Namespace) -> int:
    evaluation = _of_table(options) if options.table else _of_submissions(options)
    print(describe_evaluation(evaluation, leave_out=("k", "p")))
    if evaluation.comparisons:
        write_comparison(options.out, evaluation, options.published)
        print(f"Wrote {options.out / 'comparison.csv'} and {options.out / 'report.html'}")
        print("For a paper: comparison.tex, figures/, references.bib, statement.txt and values.csv")
    return 0 if evaluation.clean else 1


def _of_submissions(options: argparse.Namespace) -> Evaluation:
    if any((options.measures, options.hyperparameters, options.bins, options.train_acc, options.test_acc, options.gap)):
        raise InputError("The flags for a table's columns need --table FILE.")
    if options.baseline and options.no_baseline:
        raise InputError("Give --baseline or --no-baseline, not both.")
    settings = parse_settings(options.set)
    contenders = [find_contender(argument, settings) for argument in dict.fromkeys(options.submissions or MEASURES)]
    tasks = chosen_tasks(options, needs_models(contenders))
    return evaluate(
        contenders,
        tasks,
        options.out,
        run_options(options),
        options.baseline,
        options.shuffles,
        keep_going=True,
        add_baseline=not options.no_baseline,
    )


def _of_table(options: argparse.Namespace) -> Evaluation:
    if any((options.submissions, options.data, options.task, options.set)):
        raise InputError("--table holds the runs and the values. Give no submissions, --data, --task or --set with it.")
    choices = table_choices(options)
    sheet = open_table(options.table, choices, options.measures)
    studies = read_studies(sheet, options.table.stem, options.measures, choices)
    print("\n".join(wrapped(note) for reference, _ in studies for note in reference.notes))
    return evaluate_studies(studies, options.baseline, options.shuffles)
