"""A kernel ridge regression, which can leave out each example in closed form, as a user's model cannot."""

from __future__ import annotations

import numpy as np
import scipy.linalg


class KernelRegression:
    def __init__(self, distances: np.ndarray, ridge: float) -> None:
        """`distances` are the squared ones among the examples."""
        self._scale = distances.mean() + 1e-30
        kernel = self._kernel(distances)
        kernel[np.diag_indices(len(kernel))] += ridge
        factor = scipy.linalg.cholesky(kernel, overwrite_a=True, check_finite=False)
        upper = np.float32(scipy.linalg.lapack.dpotri(factor, overwrite_c=True)[0])
        self._inverse = upper + np.triu(upper, 1).T

    def left_out(self, targets: np.ndarray) -> np.ndarray:
        """For each example, the answer when fitted to all others."""
        return targets - self._inverse @ np.float32(targets) / np.diag(self._inverse)[:, None]

    def at(self, distances: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """The answers for new examples at these distances."""
        return self._kernel(distances) @ (self._inverse @ np.float32(targets))

    def _kernel(self, distances: np.ndarray) -> np.ndarray:
        """Laplace's. The constant lets the regression learn an offset."""
        kernel = np.sqrt(distances / self._scale)
        return np.exp(np.negative(kernel, out=kernel), out=kernel) + 1


def halves(count: int) -> list[slice]:
    return [slice(0, count // 2), slice(count // 2, count)]


def at_full_size(whole: float, half: float, share: float) -> float:
    """From the errors with a share of the examples and with half as many: a learning curve a + b / sqrt(examples)."""
    gain = max(half - whole, 0) * (1 - np.sqrt(min(share, 1))) / (np.sqrt(2) - 1)
    return float(whole - min(gain, max(whole / 2, 0)))
