"""The gradient-normalised margin over the k-variance of the features (Chuang et al., arXiv 2106.03314)."""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow as tf
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from pgdl_measures.kinds import settings_of
from pgdl_measures.network import OfModel, batched, hidden_layers, layer_sources, next_bottleneck, normalised_margins
from pgdl_measures.rows import kept, rows_of
from pgdl_measures.sampling import per_task, require, sample_indices, stored, training_labels

_EIGHTH_LAYER = (8, 9, 6, 7, 5, 4, 3, 2)
_FIRST_LAYER = (2, 3, 4, 5)
_FEATURES_AT_ONCE = 2**15  # SciPy copies them to float64


def complexity(
    model: tf.keras.Model,
    dataset: tf.data.Dataset,
    per_class: int = 200,
    layers: tuple[int, ...] = _EIGHTH_LAYER,
    seed: int = 0,
    first_layer: bool = False,
) -> float:
    """`first_layer` gives the paper's other variant."""
    require(not first_layer or tuple(layers) == _EIGHTH_LAYER, "give first_layer or layers, not both")
    frequencies = np.bincount(training_labels(dataset))
    classes = _classes(dataset, per_class * len(frequencies), seed)
    work = OfModel(
        normalised_margins, model, (_feature_layer(model, _FIRST_LAYER if first_layer else layers),), fold=False
    )
    margins_and_features = batched(work, *classes[0])

    margins, k_variances, weights = [], [], []
    for inputs, labels in classes:  # one by one, so that one class's features are in memory at a time
        class_margins, features = margins_and_features(inputs, labels)
        margins.append(class_margins.numpy())
        if len(features) >= 2:
            k_variances.append(k_variance(features.numpy()))
            weights.append(frequencies[labels[0]])
    require(k_variances, "kv_margin needs two examples of one class. Raise per_class")
    spread = max(np.average(k_variances, weights=weights), 1e-12)  # a dead layer has none
    return float(-np.median(np.concatenate(margins)) / spread)


def k_variance(features: np.ndarray) -> float:
    """The mean cost of the best matching between two halves. The sample is shuffled, so they are random."""
    half = len(features) // 2
    blocks = (
        features[:, start : start + _FEATURES_AT_ONCE] for start in range(0, features.shape[1], _FEATURES_AT_ONCE)
    )
    costs = np.sqrt(sum(cdist(block[:half], block[half : 2 * half], "sqeuclidean") for block in blocks))
    return float(costs[linear_sum_assignment(costs)].mean())


@per_task
def _classes(dataset: tf.data.Dataset, count: int, seed: int) -> list[tuple[Any, np.ndarray]]:
    inputs, labels = stored(dataset, sample_indices(dataset, count, seed))
    members = [np.flatnonzero(labels == label) for label in np.unique(labels)]
    return list(zip(kept(*(rows_of(inputs, rows) for rows in members)), (labels[rows] for rows in members)))


def _feature_layer(model: tf.keras.Model, candidates: tuple[int, ...]) -> int:
    """The input of the first candidate that is a convolution or a pooling layer, else of the last hidden layer."""
    layers = hidden_layers(model)
    found = (index for index in candidates if index < len(layers) and "strides" in settings_of(layers[index]))
    return next_bottleneck(model, max(layer_sources(model)[next(found, max(len(layers) - 2, 0))]))
