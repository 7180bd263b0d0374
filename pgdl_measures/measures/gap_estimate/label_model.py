"""What the training data itself says of an example's label, whatever model was trained on it."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.optimize
from scipy.special import softmax

from pgdl_measures.measures.gap_estimate.kernel_regression import KernelRegression

RIDGE = 0.3
_SHARPNESS = (0.2, 50)  # per deviation of the scores. Labels that are less predictable than that count as wrong
SIGNIFICANT = 3.0  # the log-likelihood that an explanation must add before it is believed


class LabelModel:
    """A kernel regression on the labels, calibrated on the examples that it leaves out.

    A label is drawn at random with the probability `wrong_share`, and otherwise from a softmax of the scores.
    `left_out` has that softmax for each example, and `classes` has the examples' places among `names`.
    `loss` is the negative log-likelihood, less that of the classes' frequencies alone.
    """

    def __init__(self, distances: np.ndarray, labels: np.ndarray, ridge: float = RIDGE) -> None:
        self.names, self.classes, counts = np.unique(labels, return_inverse=True, return_counts=True)
        self.ridge, self._regression, self._prior = ridge, KernelRegression(distances, ridge), counts / len(labels)
        self._targets = np.eye(len(counts))[self.classes] - self._prior
        scores = self._regression.left_out(self._targets)
        self._deviation = scores.std() + 1e-30

        def loss(guess: np.ndarray) -> float:
            own = self._softmax(scores, *guess[:2])[np.arange(len(labels)), self.classes]
            return -np.log((1 - guess[2]) * own + guess[2] / len(counts) + 1e-12).mean()

        clean, noisy = (
            scipy.optimize.minimize(loss, [0, 1, most / 4], bounds=[np.log(_SHARPNESS), (0, 10), (0, most)])
            for most in (0, 1)
        )
        best = noisy if len(labels) * (clean.fun - noisy.fun) > SIGNIFICANT else clean
        self._calibration, self.wrong_share = best.x[:2], float(best.x[2])
        self.loss = float(len(labels) * best.fun + counts @ np.log(self._prior))
        self.left_out = self._softmax(scores, *self._calibration)
        self.accuracy = float(max(np.mean(self.left_out.argmax(axis=1) == self.classes), self._prior.max()))

    def at(self, distances: np.ndarray) -> np.ndarray:
        """As `left_out`, for new examples."""
        return self._softmax(self._regression.at(distances, self._targets), *self._calibration)

    def _softmax(self, scores: np.ndarray, log_sharpness: Any, prior_weight: Any) -> np.ndarray:
        return softmax(np.exp(log_sharpness) / self._deviation * scores + prior_weight * np.log(self._prior), axis=1)
