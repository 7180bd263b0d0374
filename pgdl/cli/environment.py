import argparse
import shlex

from pgdl.cli.arguments import path
from pgdl.competition.environment import FOLDER, build_environment


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", nargs="?", type=path, default=FOLDER, metavar="DIR", help=f"default: {FOLDER}")
    parser.add_argument("--python", metavar="PATH", help="a Python 3.7 (default: one that is here, or conda-forge's)")


def run(options: argparse.Namespace) -> int:
    python = build_environment(options.folder, options.python)
    print(f"To run an entry there:\n  {shlex.join(['pgdl', 'score', 'ENTRY', '--python', str(python)])}")
    return 0
