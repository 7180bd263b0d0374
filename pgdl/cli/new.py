import argparse
import shlex

from pgdl.cli.arguments import path
from pgdl.submissions.staging import start_submission
from pgdl_ingestion.frameworks import TENSORFLOW, TORCH


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=path, metavar="NAME", help="the folder to create")
    parser.add_argument("--framework", choices=(TENSORFLOW, TORCH), default=TENSORFLOW, help=f"default: {TENSORFLOW}")


def run(options: argparse.Namespace) -> int:
    folder = options.folder
    start_submission(folder, options.framework)
    print(f"Wrote {folder / 'complexity.py'}. Edit it, then run:\n  {shlex.join(['pgdl', 'score', str(folder)])}")
    return 0
