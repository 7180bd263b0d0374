"""What each of gap_estimate's methods gives."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np


class Reading(NamedTuple):
    """The gap, with the least and the most that it should be for nine in ten models."""

    gap: float
    least: float
    most: float
    method: str


def around(gap: float, radius: float, method: str) -> Reading:
    """No model is expected to do better on new examples than on its own, though by luck it may."""
    gap = max(float(gap), 0.0)
    return Reading(gap, gap - float(radius), gap + float(radius), method)


def standard_error(accuracy: float, examples: int) -> float:
    """With two more right and two more wrong, so that it is never 0."""
    share = (min(max(accuracy, 0), 1) * examples + 2) / (examples + 4)
    return float(np.sqrt(share * (1 - share) / examples))
