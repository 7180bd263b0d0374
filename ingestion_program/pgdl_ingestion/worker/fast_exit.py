"""Ends the worker as a script would end for the submission, without the second that taking TensorFlow apart costs."""

import contextlib
import gc
import io
import os
import sys
from pathlib import Path


def exit_fast(submission: Path) -> None:
    """Registered with atexit before anything else, so that it runs after the submission's own handlers."""
    for module in list(sys.modules.values()):
        names = getattr(module, "__dict__", {})
        if str(names.get("__file__")).startswith(str(submission)):
            names.clear()  # whatever only the module held is closed by its destructor
    gc.collect()
    gc.unfreeze()
    for file in gc.get_objects():
        if type(file) in (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom):
            with contextlib.suppress(OSError, ValueError):
                file.flush()
    os._exit(0)
