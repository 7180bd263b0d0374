"""The command line that the studies of single measures share."""

import argparse
from pathlib import Path

from pgdl.cli.arguments import add_data, path
from pgdl.in_process import start_tensorflow
from pgdl.tasks.selection import ScoredTask, scored_tasks
from pgdl_ingestion.options import add_task_option


def tasks_and_output(description: str) -> tuple[list[ScoredTask], Path]:
    parser = argparse.ArgumentParser(description=description)
    add_data(parser)
    add_task_option(parser)
    parser.add_argument("--out", type=path, default=Path("results"))
    options = parser.parse_args()
    start_tensorflow()
    return scored_tasks(options.data, options.task), options.out
