import argparse

from pgdl.resources import cache_folder
from pgdl_ingestion.cache import Cache


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--clear", action="store_true", help="forget every finished value; the history stays")


def run(options: argparse.Namespace) -> int:
    cache = Cache(cache_folder())
    if options.clear:
        cache.clear()
    print(f"{cache.folder}: {cache.count()} finished values")
    return 0
