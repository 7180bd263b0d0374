"""Usage: python -m benchmarks.suite [--sources DIR] [--data DIR] [--task TASK] [--final] [MEASURE ...]

Trains each task of zoo/ that is missing, and compares the measures on all tasks in the folder.
"""

import argparse
import shutil
from collections.abc import Sequence
from pathlib import Path

from pgdl import cli
from pgdl.cli.arguments import path
from pgdl.resources import DEMO_DATA, DEMO_TASK
from pgdl.submissions.catalogue import MEASURES
from pgdl.tasks.zoo.spec import read_spec
from pgdl_ingestion.files import InputError
from pgdl_ingestion.options import add_task_option, exit_status
from pgdl_ingestion.tasks import find_tasks, select_tasks

ZOO = Path(__file__).parents[1] / "zoo"


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measures", nargs="*", metavar="MEASURE", help="or any submission; default: every measure")
    parser.add_argument("--sources", type=path, default=ZOO, metavar="DIR", help="holds the images that the specs name")
    parser.add_argument("--data", type=path, metavar="DIR", help="default: suite/tuning or suite/final")
    parser.add_argument("--out", type=path, metavar="DIR", help="default: results/tuning or results/final")
    parser.add_argument("--final", action="store_true", help="the tasks of zoo/final, on which nothing may be tuned")
    add_task_option(parser)
    options = parser.parse_args(arguments)
    part = "final" if options.final else "tuning"
    data, out = options.data or Path("suite", part), options.out or Path("results", part)

    files = {read_spec(file).name: file for file in sorted((ZOO / "final" if options.final else ZOO).glob("*.toml"))}
    missing = [name for name in files if name in (options.task or files) and not (data / "input_data" / name).exists()]
    if DEMO_TASK in missing:
        missing.remove(DEMO_TASK)
        for folder in ("reference_data", "input_data"):
            shutil.copytree(DEMO_DATA / folder / DEMO_TASK, data / folder / DEMO_TASK, dirs_exist_ok=True)
    sources = {name: _source(files[name], options.sources) for name in missing}  # all, before hours of training
    for name, source in sources.items():
        if status := cli.main(["zoo", str(files[name]), f"--out={data}", f"--source={source}"]):
            return status

    names = [task.name for task in select_tasks(find_tasks(data), options.task)]
    vectors = [name for name in names if name in files and read_spec(files[name]).data.flatten]
    measures = options.measures or list(MEASURES)
    for_vectors = [name for name in measures if name not in MEASURES or MEASURES[name].needs != "images"]
    return max(
        _compare(measures, data, [name for name in names if name not in vectors], out / "images"),
        _compare(for_vectors, data, vectors, out / "vectors"),
    )


def _source(spec: Path, sources: Path) -> Path:
    source = sources / read_spec(spec).data.path
    if not source.exists():
        raise InputError(
            f"{source}: not found, and {spec.name} is trained on it. Give --sources, or name other tasks with --task."
        )
    return source


def _compare(measures: Sequence[str], data: Path, tasks: Sequence[str], out: Path) -> int:
    if not (measures and tasks):
        return 0
    return cli.main(["compare", f"--data={data}", f"--out={out}", *(f"--task={task}" for task in tasks), *measures])


if __name__ == "__main__":
    raise SystemExit(exit_status(main))
