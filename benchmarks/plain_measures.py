"""The Jacobian as the 2020 kit computes it. The tests hold ours against it too."""

import numpy as np
import tensorflow as tf

from pgdl_ingestion.worker.kit_api import get_jacobian


def jacobian_like_the_kit(model: tf.keras.Model, dataset: tf.data.Dataset) -> float:
    """One batch_jacobian per layer, in a tf.function, on 33 batches of 16."""
    return float(
        np.mean(
            [
                np.mean([tf.reduce_mean(tf.square(jacobian)) for jacobian in get_jacobian(model, inputs).values()])
                for inputs, _ in dataset.batch(16).take(33)
            ]
        )
    )
