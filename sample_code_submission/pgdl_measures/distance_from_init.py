"""A baseline of the 2020 kit (Jiang et al., arXiv 2012.07976): how far training moved the weights."""

import numpy as np
import tensorflow as tf

from pgdl_measures.sampling import require


def complexity(model: tf.keras.Model, dataset: tf.data.Dataset, seed: int = 0) -> float:
    require(
        hasattr(model, "initial_weights"),
        "distance_from_init needs the initial weights: put weights_init.hdf5 in the model's folder, "
        "or set model.initial_weights",
    )
    weights = model.get_weights()
    require(
        [array.shape for array in weights] == [tuple(np.shape(array)) for array in model.initial_weights],
        "model.initial_weights must have the shapes and the order of model.get_weights()",
    )
    pairs = zip(weights, model.initial_weights)
    return float(sum(np.sum((trained.astype(np.float64) - initial) ** 2) for trained, initial in pairs))
