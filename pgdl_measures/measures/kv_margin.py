"""The gradient-normalised margin over the k-variance of the features (Chuang et al., arXiv 2106.03314)."""

from __future__ import annotations

from typing import Any, Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from pgdl_measures import opened
from pgdl_measures.data.examples import TrainingSet
from pgdl_measures.data.rows import rows_of
from pgdl_measures.networks.base import VALUES, normalised_margins_of
from pgdl_measures.networks.layers import Layer, next_bottleneck
from pgdl_measures.sampling import per_task, require, stored

_EIGHTH_LAYER = (8, 9, 6, 7, 5, 4, 3, 2)
_FIRST_LAYER = (2, 3, 4, 5)
_BATCH_SIZE = 128
_FEATURES_AT_ONCE = 2**15  # SciPy copies them to float64


def complexity(
    model: Any,
    dataset: Any,
    per_class: int = 200,
    layers: tuple[int, ...] = _EIGHTH_LAYER,
    seed: int = 0,
    first_layer: bool = False,
) -> float:
    """`first_layer` gives the paper's other variant."""
    require(not first_layer or tuple(layers) == _EIGHTH_LAYER, "give first_layer or layers, not both")
    network, examples = opened(model, dataset)
    position = _feature_layer(network.layers, _FIRST_LAYER if first_layer else layers)
    frequencies = np.bincount(examples.labels)

    margins, k_variances, weights = [], [], []
    for inputs, labels in _classes(examples, per_class * len(frequencies), seed):  # one class's features at a time
        batches = list(network.gradient_statistics(inputs, labels, [position], _BATCH_SIZE, VALUES))
        margins += [normalised_margins_of(batch, labels[: len(batch.logits)]) for batch in batches]
        if len(labels) >= 2:
            k_variances.append(k_variance(np.concatenate([batches.pop(0).values for _ in range(len(batches))])))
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
def _classes(examples: TrainingSet, count: int, seed: int) -> list[tuple[Any, np.ndarray]]:
    inputs, labels = stored(examples, examples.sample_indices(count, seed))
    members = [np.flatnonzero(labels == label) for label in np.unique(labels)]
    return list(zip(examples.kept(*(rows_of(inputs, rows) for rows in members)), (labels[rows] for rows in members)))


def _feature_layer(layers: Sequence[Layer], candidates: tuple[int, ...]) -> int:
    """The input of the first candidate that is a convolution or a pooling layer, else of the last hidden layer."""
    found = (index for index in candidates if index < len(layers) and layers[index].has_window)
    return next_bottleneck(layers, max(layers[next(found, max(len(layers) - 2, 0))].sources))
