import argparse
from pathlib import Path

from pgdl.cli import check
from pgdl.cli.arguments import path, runtime_of
from pgdl.competition.packing import pack, without_file
from pgdl_ingestion.files import replacing


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", type=path, default=Path("submission.zip"), metavar="FILE")
    parser.add_argument("--check", action="store_true", help="run `pgdl check` first, and write nothing if it fails")
    check.configure(parser)


def run(options: argparse.Namespace) -> int:
    submission, output = check.staged(options), options.output.resolve()
    content = pack(without_file(submission, output), runtime_of(options))
    if options.check and not check.passes(submission.name, content, options):
        return 1
    with replacing(output) as temporary:
        temporary.write_bytes(content)
    print(f"Wrote {options.output} ({len(content):,} bytes)")
    return 0
