import argparse
from collections.abc import Iterable

from pgdl.cli.arguments import add_no_baseline, add_scoring_options, chosen_tasks, path, run_options
from pgdl.cli.console import describe_evaluation, wrapped
from pgdl.cli.table_options import add_table_options, names, table_choices
from pgdl.reports.statistics import SCORE, STATISTICS, checked_statistics
from pgdl.reports.writing import write_comparison
from pgdl.studies.contenders import Contender, find_contender, needs_models
from pgdl.studies.evaluating import evaluate, evaluate_studies
from pgdl.studies.loaded_studies import evaluate_loaded, find_loader
from pgdl.studies.result import Evaluation
from pgdl.submissions.catalogue import CATALOGUE, MEASURES
from pgdl.tables.columns import fitting
from pgdl.tables.runs import open_table
from pgdl.tables.study import read_studies
from pgdl_ingestion.files import InputError
from pgdl_ingestion.options import count, parse_settings
from pgdl_scoring.luck import NO_LUCK, SHUFFLES
from pgdl_scoring.reference import Reference


def configure(parser: argparse.ArgumentParser) -> None:
    text = (
        "folders, zips or measures, perhaps with :KEY=VALUE; or folders of .predict files "
        "(default: every built-in measure but classical and heavy_tails)"
    )
    parser.add_argument("submissions", nargs="*", metavar="SUBMISSION", help=text)
    add_scoring_options(parser)
    parser.add_argument("--baseline", metavar="NAME", help="one of the submissions, in place of jacobian")
    add_no_baseline(parser)
    parser.add_argument("--published", action="store_true", help="on official tasks, show published scores too")
    text = f"what comparison.tex shows: any of {', '.join(STATISTICS)}, or all (default: {SCORE})"
    parser.add_argument("--tex", action="extend", type=names, default=[], metavar="A,B", help=text)
    luck = parser.add_mutually_exclusive_group()
    text = f"at least so many (default: {SHUFFLES}, or on a large task as many as the verdicts need)"
    luck.add_argument("--shuffles", type=count, metavar="N", help=text)
    text = "only the scores: no levels of luck, intervals or verdicts"
    luck.add_argument("--no-luck", action="store_const", const=NO_LUCK, dest="shuffles", help=text)
    table = parser.add_argument_group("a table of runs, in place of tasks")
    table.add_argument("--table", type=path, metavar="FILE", help="CSV or .xlsx, with one row per run")
    table.add_argument(
        "--measures",
        action="extend",
        type=names,
        default=[],
        metavar="A,B",
        help="their columns, or patterns such as 'complexity.*'; -A negates A",
    )
    text = "runs this code of yours, to get a row's model and training data; each SUBMISSION is then computed"
    table.add_argument("--load", metavar="FILE.py:FUNCTION", help=text)
    add_table_options(table, ("train_acc", "test_acc", "gap"))


def run(options: argparse.Namespace) -> int:
    statistics = checked_statistics(options.tex)
    evaluation = _of_table(options) if options.table else _of_submissions(options)
    print(describe_evaluation(evaluation, leave_out=("tries", "p"), remarks=True))
    if evaluation.comparisons:
        write_comparison(options.out, evaluation, options.published, statistics)
        print(f"Wrote {options.out / 'comparison.csv'} and {options.out / 'report.html'}")
        print("For a paper: comparison.tex, figures/, references.bib, statement.txt and values.csv")
    return 0 if evaluation.clean else 1


def _of_submissions(options: argparse.Namespace) -> Evaluation:
    of_columns = (
        options.measures,
        options.hyperparameters,
        options.bins,
        options.train_acc,
        options.test_acc,
        options.gap,
        options.where,
    )
    if any(of_columns) or options.load:
        raise InputError("--load and the flags for a table's columns need --table FILE.")
    if options.baseline and options.no_baseline:
        raise InputError("Give --baseline or --no-baseline, not both.")
    contenders = _contenders(options)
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


def _contenders(options: argparse.Namespace) -> list[Contender]:
    settings = parse_settings(options.set)
    return [find_contender(argument, settings) for argument in dict.fromkeys(options.submissions or MEASURES)]


def _of_table(options: argparse.Namespace) -> Evaluation:
    if options.data or options.task:
        raise InputError("--table holds the runs. Give no --data or --task with it.")
    if (options.submissions or options.set) and not options.load:
        raise InputError(
            f"To compute {', '.join(options.submissions) or 'submissions'} for a table's runs, say how to load each: "
            "--load study.py:load. To name several columns, put commas and no spaces between them: --measures a,b."
        )
    choices = table_choices(options)
    sheet = open_table(options.table, choices, options.measures)
    if built_in := [name for name in options.measures if name in CATALOGUE and not fitting(sheet.columns, name)]:
        raise sheet.fault(
            f"has no column {built_in[0]!r}. To compute that built-in measure, name it before the flags: "
            f"pgdl compare {built_in[0]} --table FILE --load study.py:load"
        )
    if options.load:
        given = sheet, options.table, options.measures, choices, options.out, run_options(options)
        evaluation = evaluate_loaded(
            _contenders(options), find_loader(options.load), *given, options.baseline, options.shuffles
        )
        _print_notes(comparison.reference for comparison in evaluation.comparisons)
        return evaluation
    studies = read_studies(sheet, options.table.stem, options.measures, choices)
    _print_notes(reference for reference, _ in studies)
    return evaluate_studies(studies, options.baseline, options.shuffles)


def _print_notes(references: Iterable[Reference]) -> None:
    print("\n".join(wrapped(note) for reference in references for note in reference.notes))
