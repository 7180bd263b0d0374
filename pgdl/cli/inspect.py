import argparse
from pathlib import Path

from pgdl.cli.arguments import add_data, path
from pgdl.in_process import start_tensorflow
from pgdl.papers import figures
from pgdl.tasks.selection import input_tasks
from pgdl_ingestion.options import add_settings_option, add_task_option, parse_settings


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", nargs="?", metavar="MODEL", help="such as 7 or model_7 (default: the first)")
    add_data(parser)
    add_task_option(parser)
    add_settings_option(parser)
    parser.add_argument("-o", "--output", type=path, default=Path("results/inspect.png"), metavar="FILE")


def run(options: argparse.Namespace) -> int:
    tasks = input_tasks(options.data, options.task)
    start_tensorflow()
    from pgdl.papers.inspection import inspect_model

    value, figure, sets = inspect_model(tasks, options.model, parse_settings(options.set))
    figures.save(figure, options.output)
    for title, (counts, dimension) in sets.items():
        short = (counts == 0).any(axis=1).sum()
        print(f"{title}: D2 = {dimension:.4f}; {short} of {len(counts)} batches have a count of zero")
    print(f"M = {value:.4f}\nWrote {options.output}")
    return 0
