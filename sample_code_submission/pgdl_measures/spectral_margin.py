"""The product of the layers' spectral norms over the margin (Bartlett et al., arXiv 1706.08498), as a logarithm."""

from __future__ import annotations

from typing import Any

import numpy as np

from pgdl_measures.examples import Examples
from pgdl_measures.opening import opened
from pgdl_measures.sampling import per_task, require, sample_indices, stored
from pgdl_measures.seam import Affine, margins_of

_TINY = 1e-30  # for a dead layer


def complexity(model: Any, dataset: Any, examples: int = 5000, quantile: float = 0.1, seed: int = 0) -> float:
    """As in Dziugaite et al. (arXiv 2010.11924), a negative margin counts by its size."""
    require(0 <= quantile <= 1, "quantile must be from 0 to 1")
    network, training = opened(model, dataset)
    norms = [norm for affine in network.affine_maps() for norm in _spectral_norms(affine)]
    inputs, labels = _examples(training, examples, seed)
    margin = np.quantile(margins_of(network.logits(inputs), labels), quantile)
    return float(np.log(np.maximum(norms, _TINY)).sum() - np.log(max(abs(margin), _TINY)))


def _spectral_norms(affine: Affine) -> list[float]:
    """A convolution counts as a matrix with a column per filter. Channels that never mix count by the largest."""
    if affine.layer is None:
        return [np.abs(affine.kernels[0]).max()]
    first, *others = affine.kernels
    blocks = [np.stack(np.split(first, affine.groups, axis=1)), *(kernel[None] for kernel in others)]
    return [np.linalg.norm(block, 2, axis=(1, 2)).max() for block in blocks]


@per_task
def _examples(training: Examples, count: int, seed: int) -> tuple[Any, np.ndarray]:
    inputs, labels = stored(training, sample_indices(training, count, seed))
    return training.kept(inputs)[0], labels
