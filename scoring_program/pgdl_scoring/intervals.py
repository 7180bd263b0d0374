"""95% intervals for what a measure would score on the true gaps, for these fixed models.

Noise pulls a score towards 0. The recorded gaps carry it once and the perturbed ones twice, so percentiles of the
redrawn scores would lie too low. The intervals are centred on the observed score, and take only a width from them.
"""

from typing import NamedTuple

import numpy as np

from .accuracy import normal_quantile
from .reference import Scorer


class Scores(NamedTuple):
    observed: float
    redrawn: np.ndarray  # [draws], on perturbed gaps


def score_interval(scores: Scores, ceiling: float, least: float = 0.0) -> tuple[float, float]:
    """A measure that may have reached the noise ceiling cannot be told from a perfect one."""
    low, high = _interval(scores)
    return max(low, least), 1.0 if high >= ceiling else high


def difference_interval(
    first: Scores, second: Scores, ceiling: float, agreement: tuple[float, float] | None = None
) -> tuple[float, float]:
    """Paired: both were redrawn on the same perturbed gaps.

    A measure at the ceiling may be perfect, unless the other is plainly ahead of it. Its lead is then whatever the
    other would lose against it. `agreement` is the second's score with the first as the gaps, and the reverse.
    """
    difference = Scores(first.observed - second.observed, first.redrawn - second.redrawn)
    if difference.observed == 0 and not difference.redrawn.any():
        return 0.0, 0.0
    low, high = _interval(difference)
    (first_low, first_high), (second_low, second_high) = (score_interval(scores, ceiling) for scores in (first, second))
    second_at_worst, first_at_worst = agreement or (second_low, first_low)
    if first_high == 1 and high >= 0:
        high = float(np.fmax(high, 1 - second_at_worst))
    if second_high == 1 and low <= 0:
        low = float(np.fmin(low, first_at_worst - 1))
    return low, high


def mutual_scores(grid: Scorer, first: np.ndarray, second: np.ndarray) -> tuple[float, float]:
    """The `agreement` of two measures' values."""
    return float(grid.scores(first, second)), float(grid.scores(second, first))


def _interval(scores: Scores) -> tuple[float, float]:
    # The score jumps as pairs change order, so the true value is as jagged a draw as the observed one.
    radius = normal_quantile() * np.sqrt(2) * scores.redrawn.std(ddof=1)
    # The first dose of noise cost at most this: where the loss grows like the noise's standard deviation.
    bias = (scores.observed - scores.redrawn.mean()) / (np.sqrt(2) - 1)
    return float(scores.observed - radius + min(bias, 0)), float(scores.observed + radius + max(bias, 0))
