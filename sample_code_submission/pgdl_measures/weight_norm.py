"""The 2020 kit's sample submission (Jiang et al., arXiv 2012.07976): the sum of squares of all weights."""

import numpy as np
import tensorflow as tf


def complexity(model: tf.keras.Model, dataset: tf.data.Dataset, seed: int = 0) -> float:
    return float(sum(np.sum(weights.astype(np.float64) ** 2) for weights in model.get_weights()))
