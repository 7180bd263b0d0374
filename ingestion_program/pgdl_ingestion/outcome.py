"""One model's job, and how it ended."""

from __future__ import annotations

import re
from dataclasses import dataclass
from enum import Enum
from pathlib import Path


@dataclass(frozen=True)
class Job:
    shards: tuple[Path, ...]
    model: Path
    limit: float  # seconds, or infinity


class Status(Enum):
    DONE = "done"
    FAILED = "failed"
    EXCEEDED = "exceeded"
    BAD_DATA = "bad data"  # the training data is unreadable, so every model of the task shares the fate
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

    @property
    def cause(self) -> str:
        """Equal for failures of one kind, whose messages may name each model's own sizes."""
        return (
            re.sub(r"[0-9]+", "0", self.message) + "".join(re.findall(r'File ".*', self.traceback))
            if self.traceback
            else self.message
        )
