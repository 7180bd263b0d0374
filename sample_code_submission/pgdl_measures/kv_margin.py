"""The gradient-normalised margin over the k-variance of the features (Chuang et al., arXiv 2106.03314)."""

from __future__ import annotations

import numpy as np
import tensorflow as tf
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from pgdl_measures._kinds import settings_of
from pgdl_measures.network import batched, hidden_layers, layer_sources, next_bottleneck, normalised_margins
from pgdl_measures.sampling import require, sample, training_labels


def complexity(
    model: tf.keras.Model,
    dataset: tf.data.Dataset,
    per_class: int = 200,
    layers: tuple[int, ...] = (8, 9, 6, 7, 5, 4, 3, 2),
    seed: int = 0,
) -> float:
    frequencies = np.bincount(training_labels(dataset))
    inputs, labels = sample(dataset, per_class * len(frequencies), seed)
    position = _feature_layer(model, layers)
    margins_and_features = batched(lambda x, y: normalised_margins(model, x, y, position), inputs, labels)

    margins, k_variances, weights = [], [], []
    for label in np.unique(labels):  # class by class, so that one class's features are in memory at a time
        class_margins, features = margins_and_features(inputs[labels == label], labels[labels == label])
        margins.append(class_margins.numpy())
        if len(features) >= 2:
            k_variances.append(k_variance(features.numpy()))
            weights.append(frequencies[label])
    require(k_variances, "kv_margin needs two examples of one class. Raise per_class")
    spread = max(np.average(k_variances, weights=weights), 1e-12)  # a dead layer has none
    return float(-np.median(np.concatenate(margins)) / spread)


def k_variance(features: np.ndarray) -> float:
    """The mean cost of the best matching between two halves. The sample is shuffled, so they are random."""
    half = len(features) // 2
    costs = cdist(features[:half], features[half : 2 * half])
    return float(costs[linear_sum_assignment(costs)].mean())


def _feature_layer(model: tf.keras.Model, candidates: tuple[int, ...]) -> int:
    """The input of the first candidate that is a convolution or a pooling layer, else of the last hidden layer."""
    layers = hidden_layers(model)
    found = (index for index in candidates if index < len(layers) and "strides" in settings_of(layers[index]))
    return next_bottleneck(model, max(layer_sources(model)[next(found, max(len(layers) - 2, 0))]))
