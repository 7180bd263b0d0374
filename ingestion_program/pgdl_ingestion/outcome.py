"""One model's job, and how each measure of it ended."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, NamedTuple

from .tasks import Loader


class Status(Enum):
    DONE = "done"
    FAILED = "failed"
    EXCEEDED = "exceeded"
    BAD_DATA = "bad data"  # the training data is unreadable, so every model of the task shares the fate
    SKIPPED = "skipped"  # the measure is not defined for such a model or such data
    NOT_TRIED = "not tried"
    NOT_LOADED = "not loaded"  # a table's run, which is then left out for every measure
    DIVERGED = "diverged"  # likewise


@dataclass(frozen=True)
class Outcome:
    status: Status
    value: float | dict[str, float] | None = None
    seconds: float = 0.0
    device: str = ""
    message: str = ""  # the cause of a failure, or a warning beside a value
    traceback: str = ""
    cached: bool = False
    loaded: str | None = None  # the digest of what a user's loader returned
    reads: Mapping[str, str | None] | None = field(default_factory=dict)  # None if they were too many to record

    @property
    def cause(self) -> str:
        """Equal for failures of one kind, whose messages may name each model's own sizes."""
        return (
            re.sub(r"[0-9]+", "0", self.message) + "".join(re.findall(r'File ".*', self.traceback))
            if self.traceback
            else self.message
        )


class Call(NamedTuple):
    limit: float  # seconds, or infinity
    arguments: Mapping[str, Any] = {}  # of `complexity`, which say which built-in measure it is to compute
    cached: Outcome | None = None  # it stands if the loader returns what it did then


@dataclass(frozen=True)
class Job:
    """One load of a model, and the measures of it by their names."""

    study: str
    loader: Loader
    model: str
    row: Any
    calls: Mapping[str, Call]
    load_limit: float
    train_accuracy: float | None = None
