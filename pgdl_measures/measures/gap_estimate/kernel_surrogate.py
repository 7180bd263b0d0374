"""A surrogate of a model: a kernel regression that imitates its answers on the training examples.

The surrogate can leave out each example in closed form, which the model cannot.
"""

from __future__ import annotations

from typing import Any, Sequence

import numpy as np
import scipy.linalg
import scipy.sparse

from pgdl_measures.data.layouts import Tokens
from pgdl_measures.measures.gap_estimate.sample import Sample

PROBES = 128
_RIDGE = 0.01


class KernelSurrogate:
    """For the sample's first `count` examples. `tokens` is the model's layout, if they are tokens."""

    def __init__(
        self, sample: Sample, count: int, probes: np.ndarray, tokens: Tokens | None, categorical: Sequence[int]
    ) -> None:
        points = np.concatenate([sample.points[:count], sample.shrunk(probes)])
        products = _word_products(points, tokens) if tokens else _products(points, sample.is_images, count, categorical)
        kernel = _laplace_kernel(products, count)
        self._at_probes, half = np.float32(kernel[count:]), count // 2
        self._parts = [slice(0, count), slice(0, half), slice(half, count)]
        self._inverses = [_inverse(kernel[part, part]) for part in self._parts]

    def left_out(self, targets: np.ndarray, by_halves: bool = False) -> np.ndarray:
        """For each example, the answer without it: when fitted to all others, or to its half of them."""
        pieces = list(zip(self._parts, self._inverses))[slice(1, 3) if by_halves else slice(0, 1)]
        residuals = [inverse @ np.float32(targets[part]) / np.diag(inverse)[:, None] for part, inverse in pieces]
        return targets - np.concatenate(residuals)

    def likeness(self, logits: np.ndarray, at_probes: np.ndarray) -> float:
        """The correlation of its logits with the model's, on inputs that belong to no class."""
        imitated = self._at_probes @ (self._inverses[0] @ np.float32(logits - logits.mean(axis=1, keepdims=True)))
        first, second = (np.float64(own - own.mean(axis=1, keepdims=True)) for own in (imitated, at_probes))
        first, second = first - first.mean(axis=0), second - second.mean(axis=0)
        size = np.linalg.norm(first) * np.linalg.norm(second)
        return float(np.sum(first * second) / size) if size else 1.0


def _products(points: np.ndarray, is_images: bool, count: int, categorical: Sequence[int]) -> np.ndarray:
    """Pixels share a unit. Other entries need not, so each gets the same variance. A missing one counts as the mean."""
    flat = np.array(points, np.float64).reshape(len(points), -1)
    alike = (flat[:, column, None] == flat[:, column] for column in categorical)
    of_categories = sum(own / max(1 - own.mean(), 1 / count) for own in alike)
    flat[:, list(categorical)] = 0
    is_missing = np.isnan(flat)
    flat[is_missing] = 0
    flat -= flat[:count].sum(axis=0) / np.maximum((~is_missing[:count]).sum(axis=0), 1)
    flat[is_missing] = 0
    deviations = flat[:count].std(axis=0)
    flat /= 1 if is_images else np.where(deviations > 0, deviations, np.inf)
    return flat @ flat.T + of_categories


def _word_products(points: np.ndarray, tokens: Tokens) -> np.ndarray:
    """Cosines between the sets of their tokens, of which the rare ones weigh more."""
    ids, _, mask = np.moveaxis(tokens.for_model(points).reshape(len(points), -1, 3), -1, 0)
    words = np.unique(ids[mask > 0], return_inverse=True)[1]
    bags: Any = scipy.sparse.csr_matrix((np.ones(len(words)), (mask.nonzero()[0], words)), (len(ids), len(words) + 1))
    bags.data = np.log(len(ids) / np.bincount(bags.indices)[bags.indices])
    products = (bags @ bags.T).toarray()
    lengths = np.sqrt(np.diag(products)) + 1e-30
    return products / lengths / lengths[:, None]


def _laplace_kernel(products: np.ndarray, count: int) -> np.ndarray:
    """[all points, the first `count`]. The constant lets the surrogate learn an offset."""
    squares = np.diag(products)
    kernel = np.maximum(squares[:, None] + squares[:count] - 2 * products[:, :count], 0)
    kernel /= kernel[:count].mean() + 1e-30
    return np.exp(-np.sqrt(kernel, out=kernel), out=kernel) + 1


def _inverse(kernel: np.ndarray) -> np.ndarray:
    factor = scipy.linalg.cholesky(kernel + _RIDGE * np.eye(len(kernel)), overwrite_a=True, check_finite=False)
    upper = np.float32(scipy.linalg.lapack.dpotri(factor, overwrite_c=True)[0])
    return upper + np.triu(upper, 1).T
