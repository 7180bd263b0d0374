"""A surrogate of an image model: a kernel regression on pixels that imitates its answers on the training examples."""

from __future__ import annotations

import numpy as np

from pgdl_measures.measures.gap_estimate.distances import between_vectors
from pgdl_measures.measures.gap_estimate.kernel_regression import KernelRegression, halves

PROBES = 128
_RIDGE = 0.01


class KernelSurrogate:
    def __init__(self, points: np.ndarray, probes: np.ndarray) -> None:
        among, self._to_probes = map(between_vectors(points), (points, probes))
        self._whole = KernelRegression(among, _RIDGE)
        self._halves = [(half, KernelRegression(among[half, half], _RIDGE)) for half in halves(len(points))]

    def left_out(self, targets: np.ndarray, by_halves: bool = False) -> np.ndarray:
        """For each example, the answer without it: when fitted to all others, or to its half of them."""
        if by_halves:
            return np.concatenate([regression.left_out(targets[half]) for half, regression in self._halves])
        return self._whole.left_out(targets)

    def likeness(self, logits: np.ndarray, at_probes: np.ndarray) -> float:
        """The correlation of its logits with the model's, on inputs that belong to no class."""
        imitated = self._whole.at(self._to_probes, logits - logits.mean(axis=1, keepdims=True))
        first, second = (np.float64(own - own.mean(axis=1, keepdims=True)) for own in (imitated, at_probes))
        first, second = first - first.mean(axis=0), second - second.mean(axis=0)
        size = np.linalg.norm(first) * np.linalg.norm(second)
        return float(np.sum(first * second) / size) if size else 1.0
