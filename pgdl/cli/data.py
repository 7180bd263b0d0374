import argparse

from pgdl.cli import data_import
from pgdl.cli.arguments import add_data, path, runtime_of
from pgdl.cli.console import table
from pgdl.resources import LOCAL_DATA, default_data
from pgdl.tasks.fetching import fetch_from, fetch_official
from pgdl.tasks.inventory import inventory, put_aside, put_back
from pgdl.tasks.official import BASE_URL
from pgdl.tasks.validation import validate_task
from pgdl_ingestion.options import add_runtime_options, add_task_option
from pgdl_ingestion.tasks import find_tasks, select_tasks


def configure(parser: argparse.ArgumentParser) -> None:
    verbs = parser.add_subparsers(required=True, metavar="ACTION")
    fetch = verbs.add_parser("fetch", help="download official tasks (default: Tasks 1 and 2)")
    fetch.add_argument("--from", dest="source", metavar="URL_OR_ZIP", help="another archive")
    fetch.add_argument("--data", "--out", type=path, default=LOCAL_DATA, metavar="DIR", help="default: public_data/")
    importing = verbs.add_parser("import", help="make a task of your own checkpoints")
    data_import.configure(importing)
    importing.set_defaults(action=data_import.run)
    listing = verbs.add_parser("list", help="show what is here and what can be fetched")
    check = verbs.add_parser("check", help="load every record and model of tasks (default: all)")
    add_runtime_options(check)
    aside = verbs.add_parser("set-aside", help="score a task only when it is named")
    restore = verbs.add_parser("restore", help="undo set-aside")
    for verb in (fetch, check):
        verb.add_argument("tasks", nargs="*", metavar="TASK")
        add_task_option(verb)
    for verb in (aside, restore):
        verb.add_argument("tasks", nargs="+", metavar="TASK")
    for verb in (listing, check, aside):
        add_data(verb)
    for verb, action in ((fetch, _fetch), (listing, _list), (check, _check), (aside, _set_aside), (restore, _restore)):
        verb.set_defaults(action=action)


def run(options: argparse.Namespace) -> int:
    return options.action(options)


def _fetch(options: argparse.Namespace) -> int:
    names = options.tasks + options.task
    data = options.data.parent if options.data.name == "input_data" else options.data
    for task, done in (
        fetch_from(options.source, names, data) if options.source else fetch_official(BASE_URL, names, data)
    ):
        print(f"{task}: {done}")
    return 0


def _list(options: argparse.Namespace) -> int:
    data = options.data or default_data()
    print(table(["task", f"in {data.name}", "about", "download", "models"], inventory(data), text_columns=4))
    return 0


def _check(options: argparse.Namespace) -> int:
    status = 0
    for task in select_tasks(find_tasks(options.data or default_data()), options.tasks + options.task):
        faults, warnings = validate_task(task, runtime_of(options))
        print(f"{task.name}: {len(task.models)} models, {'FAULTY' if faults else 'ok'}")
        for line in [*faults, *(f"warning: {warning}" for warning in warnings)]:
            print(f"  {line}")
        status |= bool(faults)
    return status


def _set_aside(options: argparse.Namespace) -> int:
    for task in put_aside(options.tasks, options.data or default_data()):
        print(f"{task}: set aside. It is scored only when named with --task.")
    return 0


def _restore(options: argparse.Namespace) -> int:
    for task in put_back(options.tasks):
        print(f"{task}: restored")
    return 0
