import argparse
from pathlib import Path

from pgdl.cli import check
from pgdl.cli.arguments import path
from pgdl.competition.contents import listing
from pgdl_ingestion.files import replacing


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", type=path, default=Path("submission.zip"), metavar="FILE")
    parser.add_argument("--check", action="store_true", help="run `pgdl check` first, and write nothing if it fails")
    check.configure(parser)


def run(options: argparse.Namespace) -> int:
    name, content = check.zip_to_send(options, options.check, options.output)
    if options.check and not check.passes(name, content, options):
        return 1
    with replacing(options.output.resolve()) as temporary:
        temporary.write_bytes(content)
    print(listing(content))
    print(f"Wrote {options.output} ({len(content):,} bytes)")
    return 0
