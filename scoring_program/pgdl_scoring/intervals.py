"""95% intervals for what a measure would score on the true gaps, for these fixed models.

Noise pulls a score towards 0. The recorded gaps carry it once and the perturbed ones twice, so percentiles of the
redrawn scores would lie too low. The intervals are centred on the observed score, and take only a width from them.
"""

from typing import NamedTuple

import numpy as np

from .accuracy import normal_quantile


class Scores(NamedTuple):
    observed: float
    redrawn: np.ndarray  # [draws], on perturbed gaps


def score_interval(scores: Scores, ceiling: float) -> tuple[float, float]:
    """A measure that may have reached the noise ceiling cannot be told from a perfect one."""
    low, high = _interval(scores)
    return max(low, 0.0), 1.0 if high >= ceiling else high


def difference_interval(first: Scores, second: Scores, ceiling: float) -> tuple[float, float]:
    """Paired: both were redrawn on the same perturbed gaps."""
    low, high = _interval(Scores(first.observed - second.observed, first.redrawn - second.redrawn))
    (first_low, first_high), (second_low, second_high) = (score_interval(scores, ceiling) for scores in (first, second))
    return first_low - 1 if second_high == 1 else low, 1 - second_low if first_high == 1 else high


def _interval(scores: Scores) -> tuple[float, float]:
    # The score jumps as pairs change order, so the true value is as jagged a draw as the observed one.
    radius = normal_quantile() * np.sqrt(2) * scores.redrawn.std(ddof=1)
    # The first dose of noise cost at most this: where the loss grows like the noise's standard deviation.
    bias = (scores.observed - scores.redrawn.mean()) / (np.sqrt(2) - 1)
    return float(scores.observed - radius + min(bias, 0)), float(scores.observed + radius + max(bias, 0))
