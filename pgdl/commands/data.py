import argparse
from collections.abc import Sequence
from pathlib import Path

from pgdl import history
from pgdl.commands.arguments import add_data, path
from pgdl.console import table
from pgdl.data.fetching import list_tasks, require_space, unpack_task
from pgdl.data.official import ARCHIVE_GIGABYTES, BASE_URL, DEFAULT_TASKS, OFFICIAL_TASKS
from pgdl.data.remote import open_archive
from pgdl.data.validation import validate_task
from pgdl.publishing import workshop_folder
from pgdl.resources import LOCAL_DATA, default_data
from pgdl.selection import reference_path
from pgdl_ingestion.environment import Runtime
from pgdl_ingestion.files import InputError
from pgdl_ingestion.options import add_runtime_options, add_task_option
from pgdl_ingestion.tasks import Task, find_tasks, match_name, select_tasks


def configure(parser: argparse.ArgumentParser) -> None:
    verbs = parser.add_subparsers(required=True, metavar="ACTION")
    fetch = verbs.add_parser("fetch", help="download official tasks (default: Tasks 1 and 2)")
    fetch.add_argument("--from", dest="source", metavar="URL_OR_ZIP", help="another archive")
    fetch.add_argument("--data", "--out", type=path, default=LOCAL_DATA, metavar="DIR", help="default: public_data/")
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
    if options.source:
        _fetch_from(options.source, names, data)
        return 0
    tasks = _absent([match_name(name, list(OFFICIAL_TASKS)) for name in names or DEFAULT_TASKS], data)
    for archive in dict.fromkeys(OFFICIAL_TASKS[task].archive for task in tasks):
        _fetch_from(BASE_URL + archive, [task for task in tasks if OFFICIAL_TASKS[task].archive == archive], data)
    return 0


def _fetch_from(source: str, names: Sequence[str], data: Path) -> None:
    with open_archive(source) as archive:
        offered = list_tasks(archive, source)
        wanted = [match_name(name, list(offered)) for name in names] or list(offered)
        tasks = {task: offered[task] for task in _absent(wanted, data)}
        if tasks:
            require_space(tasks, data)
        for task, members in tasks.items():
            unpack_task(archive, source, task, members, data)
            print(f"{task}: fetched into {data}")


def _absent(tasks: Sequence[str], data: Path) -> list[str]:
    present = {task for task in tasks if (data / "input_data" / task).exists()}
    for task in sorted(present):
        print(f"{task}: already in {data}. To fetch it again, delete {data / 'input_data' / task}")
    return [task for task in dict.fromkeys(tasks) if task not in present]


def _present(data: Path) -> list[Task]:
    try:
        return find_tasks(data)
    except InputError:
        if not data.is_dir():
            raise
        return []


def _list(options: argparse.Namespace) -> int:
    data, aside = options.data or default_data(), history.tasks_set_aside()
    rows = {}
    for task in _present(data):
        notes = [
            "here",
            *(["no reference data"] * (not reference_path(task).exists())),
            *["set aside"] * (task.name in aside),
        ]
        about = OFFICIAL_TASKS[task.name].description if task.name in OFFICIAL_TASKS else ""
        rows[task.name] = [task.name, ", ".join(notes), about, "", len(task.models)]
    for name, official in OFFICIAL_TASKS.items():
        state = "partly fetched" if workshop_folder(data, name).exists() else "can be fetched"
        archive = f"part of {official.archive}, {ARCHIVE_GIGABYTES[official.archive]} GB"
        rows.setdefault(name, [name, state, official.description, archive, official.models])
    print(table(["task", f"in {data.name}", "about", "download", "models"], rows.values(), text_columns=4))
    return 0


def _check(options: argparse.Namespace) -> int:
    status = 0
    for task in select_tasks(find_tasks(options.data or default_data()), options.tasks + options.task):
        faults, warnings = validate_task(task, Runtime(options.python, options.keras))
        print(f"{task.name}: {len(task.models)} models, {'FAULTY' if faults else 'ok'}")
        for line in [*faults, *(f"warning: {warning}" for warning in warnings)]:
            print(f"  {line}")
        status |= bool(faults)
    return status


def _set_aside(options: argparse.Namespace) -> int:
    present = [task.name for task in _present(options.data or default_data())]
    for task in [match_name(name, list(dict.fromkeys([*present, *OFFICIAL_TASKS]))) for name in options.tasks]:
        history.set_aside(task)
        print(f"{task}: set aside. It is scored only when named with --task.")
    return 0


def _restore(options: argparse.Namespace) -> int:
    if not (aside := sorted(history.tasks_set_aside())):
        raise InputError("No task is set aside.")
    for task in [match_name(name, aside) for name in options.tasks]:
        history.set_aside(task, False)
        print(f"{task}: restored")
    return 0
