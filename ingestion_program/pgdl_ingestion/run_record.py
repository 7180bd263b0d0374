"""Tells the scorer what this ingestion computed, in a file that the submission's own files cannot replace.

Codabench copies the submission over the output before it scores. That replaces files, but removes none, and a zip
cannot hold a name that is drawn only now. pgdl_scoring/run_record.py reads the file.
"""

import contextlib
import time
import uuid
from collections.abc import Iterator
from pathlib import Path

from .files import read_json, write_json
from .submission import mark_output

FORMAT_VERSION = 1


@contextlib.contextmanager
def recorded(output: Path) -> Iterator[None]:
    """The record stands from the start, with no predictions, since scoring runs after a failed ingestion too."""
    started, path = time.monotonic(), output / f"ingestion-{uuid.uuid4().hex}.json"

    def write(predictions: dict[str, object]) -> None:
        seconds = time.monotonic() - started
        write_json(path, {"format_version": FORMAT_VERSION, "seconds": seconds, "predictions": predictions})

    mark_output(output)
    for earlier in output.glob(f"ingestion-{'[0-9a-f]' * 32}.json"):
        earlier.unlink(missing_ok=True)
    write({})
    yield
    write({own.stem: read_json(own) for own in output.glob("[!.]*.predict")})
