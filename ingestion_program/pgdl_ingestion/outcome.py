"""One model's job, and how it ended."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Job:
    shards: tuple[Path, ...]
    model: Path
    limit: float  # seconds, or infinity


@dataclass(frozen=True)
class RowJob:
    """One load of a table's row, and several measures of what it gives."""

    row: dict[str, Any]
    calls: dict[str, tuple[dict[str, Any], float]]  # by label: further arguments, and the limit in seconds


class Status(Enum):
    DONE = "done"
    FAILED = "failed"
    EXCEEDED = "exceeded"
    BAD_DATA = "bad data"  # the training data is unreadable, so every model of the task shares the fate
    SKIPPED = "skipped"  # the measure is not defined for such a model or such data
    NOT_TRIED = "not tried"


@dataclass(frozen=True)
class Outcome:
    status: Status
    value: float | dict[str, float] | None = None
    seconds: float = 0.0
    device: str = ""
    message: str = ""  # the cause of a failure, or a warning beside a value
    traceback: str = ""
    cached: bool = False
    modules: tuple[str, ...] = ()  # the user's own files that a loader's worker had imported
    parts: dict[str, Outcome] = field(default_factory=dict)  # of a `RowJob`, by label

    @property
    def cause(self) -> str:
        """Equal for failures of one kind, whose messages may name each model's own sizes."""
        return (
            re.sub(r"[0-9]+", "0", self.message) + "".join(re.findall(r'File ".*', self.traceback))
            if self.traceback
            else self.message
        )
