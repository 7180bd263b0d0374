import argparse
import shlex

from pgdl.commands.arguments import path
from pgdl.submissions._staging import start_submission


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=path, metavar="NAME", help="the folder to create")


def run(options: argparse.Namespace) -> int:
    folder = options.folder
    start_submission(folder)
    print(f"Wrote {folder / 'complexity.py'}. Edit it, then run:\n  {shlex.join(['pgdl', 'score', str(folder)])}")
    return 0
