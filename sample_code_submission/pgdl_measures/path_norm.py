"""The squared path norm (Neyshabur et al., arXiv 1506.02617), as Jiang et al. compute it (arXiv 1912.02178)."""

from __future__ import annotations

import numpy as np
import tensorflow as tf

from pgdl_measures.folding import affine_maps, assign, restoring_weights
from pgdl_measures.network import predict_logits
from pgdl_measures.sampling import example_shape, require


def complexity(model: tf.keras.Model, dataset: tf.data.Dataset, seed: int = 0) -> float:
    """The sum of the logits for an input of ones, once every kernel and bias is squared."""
    maps = affine_maps(model)
    with restoring_weights(model):
        assign([own._replace(kernels=[k**2 for k in own.kernels], biases=[b**2 for b in own.biases]) for own in maps])
        total = float(np.sum(predict_logits(model, np.ones((1, *example_shape(dataset)), np.float32))))
    require(np.isfinite(total), "the path norm of this model is beyond the range of float32")
    return total
