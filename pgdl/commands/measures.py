import argparse

from pgdl.commands.console import table
from pgdl.submissions.catalogue import MEASURES


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Any of these names can stand for SUBMISSION."


def run(options: argparse.Namespace) -> int:
    rows = ([name, *measure] for name, measure in MEASURES.items())
    print(table(["measure", "cost per model (passes; C classes)", "needs", "source"], rows, text_columns=4))
    return 0
