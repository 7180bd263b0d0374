"""Finds a framework's back end, and has what all of them share."""

from __future__ import annotations

import contextlib
import ctypes
import gc
import importlib
import os
import sys
from pathlib import Path
from typing import Any, Iterator


def load_backend(framework: str) -> Any:
    """A module with these functions.

    start(keras): sets the framework's globals for a worker, and describes the device.
    load_dataset(shards), and load_model(folder), which also gives any warning.
    current_settings(): the globals that can change a value, with an `apply` method that restores them.
    release_memory(): returns the bytes in use afterwards.
    """
    return importlib.import_module(f"{__package__}.{framework}_backend")


def release_host_memory() -> int:
    """Returns the bytes in use afterwards."""
    import resource  # Windows has none, and can load a model without it

    gc.collect()
    if sys.platform != "linux":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    libc = ctypes.CDLL(None)
    if hasattr(libc, "malloc_trim"):  # glibc keeps freed pages, which would look like a leak
        libc.malloc_trim(0)
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()


@contextlib.contextmanager
def without_collections() -> Iterator[None]:
    gc.disable()  # collections would take a fifth of a framework's import, and find next to nothing
    try:
        yield
    finally:
        gc.freeze()  # later collections then skip its millions of objects
        gc.enable()


@contextlib.contextmanager
def without_stderr() -> Iterator[None]:
    console = os.dup(2)
    try:
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(console, 2)
        os.close(console)
