"""The margin at same-class midpoints, in the first layer's space (Natekar and Sharma, arXiv 2012.02775)."""

from __future__ import annotations

import numpy as np
import tensorflow as tf
from scipy.stats import trim_mean

from pgdl_measures.network import first_linear_layer, map_batches, next_bottleneck, normalised_margins
from pgdl_measures.sampling import gather, per_task, require, same_class_partners, training_labels


def complexity(
    model: tf.keras.Model, dataset: tf.data.Dataset, midpoints: int = 500, trim: float = 0.05, seed: int = 0
) -> float:
    inputs, labels = _midpoints(dataset, midpoints, seed)
    position = next_bottleneck(model, first_linear_layer(model) + 1)

    def margins_and_moments(inputs: tf.Tensor, labels: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        margins, features = normalised_margins(model, inputs, labels, position)
        features = tf.cast(features, tf.float64)  # sums, since a wide layer's features would fill the memory
        return margins, tf.stack([tf.reduce_sum(features, 0), tf.reduce_sum(features**2, 0)])[None]

    margins, moments = map_batches(margins_and_moments, inputs, labels, batch_size=50)
    mean, mean_square = moments.numpy().sum(0) / len(labels)
    variance = max(trim_mean(mean_square - mean**2, trim), 1e-24)  # a dead layer has none
    return float(-np.mean(margins) / np.sqrt(variance))


@per_task
def _midpoints(dataset: tf.data.Dataset, count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.RandomState(seed)
    partners = same_class_partners(rng, training_labels(dataset))
    paired = np.flatnonzero(partners != np.arange(len(partners)))
    require(len(paired) and count >= 1, "mixup_margin needs two examples of one class, and 1 or more midpoints")
    chosen = rng.permutation(paired)[:count]
    (first, second), (labels, _) = gather(dataset, np.stack([chosen, partners[chosen]]))
    return (first + second) / 2, labels
