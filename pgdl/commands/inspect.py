import argparse
from pathlib import Path

from pgdl._in_process import start_tensorflow
from pgdl.commands.arguments import add_data, path
from pgdl.studies import _figures as figures
from pgdl.tasks._selection import input_tasks
from pgdl_ingestion.files import InputError
from pgdl_ingestion.options import add_settings_option, add_task_option, parse_settings
from pgdl_scoring.files import list_names, model_name


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", nargs="?", metavar="MODEL", help="such as 7 or model_7 (default: the first)")
    add_data(parser)
    add_task_option(parser)
    add_settings_option(parser)
    parser.add_argument("-o", "--output", type=path, default=Path("results/inspect.png"), metavar="FILE")


def run(options: argparse.Namespace) -> int:
    task, *others = input_tasks(options.data, options.task)
    if others:
        raise InputError(f"Name one task with --task: {list_names(found.name for found in [task, *others])}.")
    task.require_parts()
    name = model_name(options.model or task.models[0])
    if name not in task.models:
        raise InputError(f"{task.folder}: has no {name}. Choose from: {list_names(task.models)}.")

    start_tensorflow()
    from pgdl.studies._inspection import inspect_model

    value, radii, sets = inspect_model(task, name, parse_settings(options.set))
    figures.save(figures.pair_count_fits(f"{task.name}, {name}: M = {value:.4f}", radii, sets), options.output)
    for title, (counts, dimension) in sets.items():
        short = (counts == 0).any(axis=1).sum()
        print(f"{title}: D2 = {dimension:.4f}; {short} of {len(counts)} batches have a count of zero")
    print(f"M = {value:.4f}\nWrote {options.output}")
    return 0
