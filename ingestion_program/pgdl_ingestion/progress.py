"""The progress bar, and the early word on the budget."""

from __future__ import annotations

import statistics
import sys
from collections.abc import Sequence
from dataclasses import dataclass

from tqdm import tqdm

_MODELS_TO_JUDGE_BY = 3


@dataclass
class Progress:
    """Counts the models that a whole command has to compute, through all its submissions and tasks."""

    total: int
    done: int = 0

    def bar(self, description: str, waiting: int) -> tqdm:
        self.done += waiting
        return tqdm(
            desc=description,
            total=self.total,
            initial=self.done - waiting,
            unit="model",
            bar_format="{desc}: {n}/{total} models in all |{bar}| {remaining} left{postfix}",
            smoothing=0.1,
            leave=False,
            mininterval=0.1 if sys.stderr.isatty() else 60,  # a log file needs few lines
            maxinterval=60,
        )


def projected_seconds(spent: float, timings: Sequence[float], waiting: int) -> float:
    """0 until there is enough to go by. The median leaves out the first model's work for the whole task."""
    return spent + waiting * statistics.median(timings) if waiting and len(timings) >= _MODELS_TO_JUDGE_BY else 0.0
