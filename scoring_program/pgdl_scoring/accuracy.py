"""How precisely a test set measures an accuracy (Dive into Deep Learning, "Generalization in Classification")."""

import math
from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike

from .sampled_pairs import SAMPLED_TASK, PairSample


def normal_quantile(confidence: float = 0.95) -> float:
    return NormalDist().inv_cdf((1 + confidence) / 2)


def standard_error(accuracy: ArrayLike, test_size: ArrayLike) -> np.ndarray:
    accuracy = np.asarray(accuracy)
    return np.sqrt(accuracy * (1 - accuracy) / test_size)


def clt_radius(accuracy: ArrayLike, test_size: ArrayLike, confidence: float = 0.95) -> np.ndarray:
    return normal_quantile(confidence) * standard_error(accuracy, test_size)


def hoeffding_radius(test_size: ArrayLike, confidence: float = 0.95) -> np.ndarray:
    return np.sqrt(math.log(2 / (1 - confidence)) / (2 * np.asarray(test_size)))


def interval(accuracy: ArrayLike, radius: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    return np.maximum(np.subtract(accuracy, radius), 0), np.minimum(np.add(accuracy, radius), 1)


def share_of_tied_pairs(gaps: np.ndarray, errors: np.ndarray) -> float:
    """The share of model pairs whose gaps a 95% test cannot order. Both arguments are [models]."""
    first, second = PairSample.of(len(gaps)) if len(gaps) > SAMPLED_TASK else np.triu_indices(len(gaps), 1)
    radius = normal_quantile() * np.hypot(errors[first], errors[second])
    return float(np.mean(np.abs(gaps[first] - gaps[second]) <= radius))
