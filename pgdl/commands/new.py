import argparse
import shlex

from pgdl.commands.arguments import path
from pgdl.resources import TEMPLATES
from pgdl.staging import with_helpers
from pgdl_ingestion.files import InputError
from pgdl_ingestion.submission import Submission


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=path, metavar="NAME", help="the folder to create")


def run(options: argparse.Namespace) -> int:
    folder = options.folder
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder}: already exists. Choose another name.")
    files = with_helpers((TEMPLATES / "new_submission.py").read_bytes(), {})
    Submission(folder.name, {**files, "metadata": b"description: A generalization measure\n"}).write_to(folder)
    print(f"Wrote {folder / 'complexity.py'}. Edit it, then run:\n  {shlex.join(['pgdl', 'score', str(folder)])}")
    return 0
