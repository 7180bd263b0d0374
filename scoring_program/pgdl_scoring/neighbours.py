"""The pairs of models that differ in one hyperparameter alone, and how a measure orders them."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np

from .shared_splits import split_by

MAX_PAIRS = 2**23  # over all hyperparameters. Beyond it, a sample stands for them


class Pairs:
    def __init__(
        self, first: np.ndarray, second: np.ndarray, gaps: np.ndarray, test_size: int | None = None, share: float = 1
    ) -> None:
        """`first` and `second` index the models. `share` says how many of all such pairs these are."""
        self.first, self.second, self.share, self._gaps, self._test_size = first, second, share, gaps, test_size
        self.gap_signs = self.signs(gaps)

    def signs(self, values: np.ndarray) -> np.ndarray:
        first, second = values[self.first], values[self.second]
        return np.subtract(first > second, first < second, dtype=np.int8)

    def agreements(self, values: np.ndarray) -> np.ndarray:
        """1 for a pair that is ordered as its gaps are, -1 for the reverse, and 0 for a tie."""
        return self.gap_signs * self.signs(values)

    @cached_property
    def weights(self) -> np.ndarray:
        """How surely the two gaps differ, by Hoeffding's bound (Dziugaite et al., arXiv 2010.11924)."""
        differences = self._gaps[self.first] - self._gaps[self.second]
        confidence = np.maximum(0, 1 - 2 * np.exp(-(self._test_size or 0) * differences**2 / 2)) ** 2
        return np.maximum(0, confidence - 0.5)

    def sign_error(self, agreements: np.ndarray) -> float | None:
        """The weighted share that is ordered wrongly, a tie being half wrong. None if no pair has any weight."""
        return float(np.average((1 - agreements) / 2, weights=self.weights)) if self.weights.any() else None


def neighbour_pairs(names: Iterable[str], codes: np.ndarray, gaps: np.ndarray, size: int | None) -> dict[str, Pairs]:
    """For each hyperparameter that has any. A pair's first model has the earlier value of it."""
    found, columns = dict[str, Pairs](), range(codes.shape[1])
    for index, name in enumerate(names):
        rest = split_by(codes, [other for other in columns if other != index])
        cells = rest * (codes[:, index].max() + 1) + codes[:, index]
        order = np.argsort(cells, kind="stable").astype(np.int32)
        # In that order, a model's partners run from the end of its cell to the end of its group.
        starts, ends = (np.searchsorted(own[order], own[order], "right") for own in (cells, rest))
        so_far, most = np.cumsum(ends - starts), MAX_PAIRS // len(columns)
        if total := int(so_far[-1]):
            numbers = (
                np.arange(total) if total <= most else np.sort(np.random.default_rng(0).integers(total, size=most))
            )
            places = np.searchsorted(so_far, numbers, "right")
            second = order[(ends[places] - (so_far[places] - numbers)).astype(int)]
            found[name] = Pairs(order[places], second, gaps, size, len(numbers) / total)
    return found
