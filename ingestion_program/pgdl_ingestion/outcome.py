"""One model's job, and how it ended."""

from __future__ import annotations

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


@dataclass(frozen=True)
class Outcome:
    status: Status
    value: float | None = None
    seconds: float = 0.0
    device: str = ""
    message: str = ""  # the cause of a failure, or a warning beside a value
    traceback: str = ""
    cached: bool = False
