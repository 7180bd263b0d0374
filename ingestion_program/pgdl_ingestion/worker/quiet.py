"""Keeps a framework's start-up noise off the terminal. Some of it is written before any log level applies."""

import contextlib
import os
from typing import Iterator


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
