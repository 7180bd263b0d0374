"""A baseline of the 2020 kit (Jiang et al., arXiv 2012.07976): a bound on the network's VC dimension."""

import math

import tensorflow as tf

from pgdl_measures.sampling import require


def complexity(model: tf.keras.Model, dataset: tf.data.Dataset, image_side: int = 32, seed: int = 0) -> float:
    """`image_side` stays 32 for any data, as in the kit. It cannot reorder networks of one depth."""
    kernels = [weights.size for weights in model.get_weights() if weights.ndim > 1]
    require(kernels, "vc_dimension needs a model with a convolution or a dense layer")
    depth = len(kernels)
    return depth + 2 * depth * math.log(22 * depth * image_side**2) * sum(kernels)
