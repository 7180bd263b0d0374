"""The product of the layers' spectral norms over the margin (Bartlett et al., arXiv 1706.08498), as a logarithm."""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow as tf

from pgdl_measures.folding import Affine, affine_maps
from pgdl_measures.kinds import kind_of
from pgdl_measures.network import margins_of, predict_logits
from pgdl_measures.rows import kept
from pgdl_measures.sampling import per_task, require, sample_indices, stored

_TINY = 1e-30  # for a dead layer


def complexity(
    model: tf.keras.Model, dataset: tf.data.Dataset, examples: int = 5000, quantile: float = 0.1, seed: int = 0
) -> float:
    """As in Dziugaite et al. (arXiv 2010.11924), a negative margin counts by its size."""
    require(0 <= quantile <= 1, "quantile must be from 0 to 1")
    norms = [norm for affine in affine_maps(model) for norm in _spectral_norms(affine)]
    inputs, labels = _examples(dataset, examples, seed)
    margin = np.quantile(margins_of(predict_logits(model, inputs).numpy(), labels), quantile)
    return float(np.log(np.maximum(norms, _TINY)).sum() - np.log(max(abs(margin), _TINY)))


def _spectral_norms(affine: Affine) -> list[float]:
    """A convolution counts as a matrix with a column per filter. Channels that never mix count by the largest."""
    if affine.layer is None:
        return [np.abs(affine.kernels[0]).max()]
    kind, norms = kind_of(affine.layer), []
    for index, kernel in enumerate(affine.kernels):
        if index == 0 and kind.startswith(("Depthwise", "Separable")):
            blocks = kernel.reshape(-1, *kernel.shape[-2:]).transpose(1, 0, 2)
        else:
            blocks = np.stack(np.split(kernel.reshape(-1, kernel.shape[-1]), getattr(affine.layer, "groups", 1), 1))
        norms.append(np.linalg.norm(blocks, 2, axis=(1, 2)).max())
    return norms


@per_task
def _examples(dataset: tf.data.Dataset, count: int, seed: int) -> tuple[Any, np.ndarray]:
    inputs, labels = stored(dataset, sample_indices(dataset, count, seed))
    return kept(inputs)[0], labels
