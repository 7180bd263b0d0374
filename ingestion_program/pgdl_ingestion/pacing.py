"""Keeps a file up to date without writing it whole after every small change."""

import time
from collections.abc import Callable

_PAUSE_SECONDS = 1.0
_FEW_ENTRIES = 256  # so few cost nothing to write every time, and then even a kill loses none


class PacedWriter:
    """Writes at most once per pause, and on leaving."""

    def __init__(self, write: Callable[[], object], entries: int) -> None:
        self._pause = _PAUSE_SECONDS if entries > _FEW_ENTRIES else 0.0
        self._write, self._next_write, self._is_behind = write, 0.0, False

    def __enter__(self) -> "PacedWriter":
        return self

    def __exit__(self, *_: object) -> None:
        if self._is_behind:
            self._write()

    @property
    def patience(self) -> float | None:
        """The seconds until `update` must be called again, or None if nothing is waiting to be written."""
        return max(self._next_write - time.monotonic(), 0) if self._is_behind else None

    def update(self, has_changed: bool) -> None:
        self._is_behind = self._is_behind or has_changed
        if self._is_behind and time.monotonic() >= self._next_write:
            self._next_write, self._is_behind = time.monotonic() + self._pause, False
            self._write()
