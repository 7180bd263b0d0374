"""The margin in the first layer's space, which `mixup_margin` and `augment_margin` take on different examples."""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow as tf
from scipy.stats import trim_mean

from pgdl_measures.network import OfModel, first_linear_layer, map_batches, next_bottleneck, normalised_margins


def first_layer_margin(model: tf.keras.Model, inputs: Any, labels: np.ndarray, trim: float) -> float:
    """The mean gradient-normalised margin, over the root of the features' trimmed mean variance."""
    position = next_bottleneck(model, first_linear_layer(model) + 1)
    work = OfModel(normalised_margins, model, (position,), _with_moments, fold=False)
    margins, moments = map_batches(work, inputs, labels, batch_size=50)
    mean, mean_square = moments.numpy().sum(0) / len(labels)
    variance = max(trim_mean(mean_square - mean**2, trim), 1e-24)  # a dead layer has none
    return float(np.mean(margins) / np.sqrt(variance))


def _with_moments(results: tuple[tf.Tensor, tf.Tensor]) -> tuple[tf.Tensor, tf.Tensor]:
    """Sums in place of the features, which in a wide layer would fill the memory."""
    features = tf.cast(results[1], tf.float64)
    return results[0], tf.stack([tf.reduce_sum(features, 0), tf.reduce_sum(features**2, 0)])[None]
