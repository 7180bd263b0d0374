"""Imports a submission into this process, and leaves no trace of it in sys.modules."""

import contextlib
import importlib
import sys
import tempfile
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from pgdl_ingestion.submission import Submission
from pgdl_ingestion.worker.entry import bind_settings, complexity_of


@contextlib.contextmanager
def imported(folder: Path, files: Collection[str]) -> Iterator[ModuleType]:
    """Its complexity.py, read anew. Its `files` may have names that the user's own modules have too."""
    names = {file.split("/")[0].removesuffix(".py") for file in files if file.endswith(".py")}

    def take_out() -> dict[str, ModuleType]:
        return {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] in names}

    users_own, bytecode = take_out(), sys.dont_write_bytecode
    sys.path.insert(0, str(folder))
    sys.dont_write_bytecode = True  # Python would take an edit within the same second for no edit
    importlib.invalidate_caches()
    try:
        yield importlib.import_module("complexity")
    finally:
        sys.path.remove(str(folder))
        sys.dont_write_bytecode = bytecode
        take_out()
        sys.modules.update(users_own)


@contextlib.contextmanager
def complexity_in(submission: Submission) -> Iterator[Callable[..., Any]]:
    """With its settings. A folder runs in place, so that tracebacks name the files that are edited."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = submission.folder or Path(scratch)
        if submission.folder is None:
            submission.write_to(folder)
        with imported(folder, submission.files) as module:
            yield bind_settings(complexity_of(module), dict(submission.settings), folder)
