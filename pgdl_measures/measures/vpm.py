"""The competition's third place (Lassance et al., arXiv 2011.12737): how labels vary along a graph of neighbours."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from pgdl_measures import opened
from pgdl_measures.data.examples import TrainingSet
from pgdl_measures.data.rows import Rows
from pgdl_measures.sampling import per_task, require, stored


def complexity(
    model: Any, dataset: Any, examples: int = 500, graphs: int = 1, mixup_alpha: float = 2.0, seed: int = 0
) -> float:
    network, training = opened(model, dataset, for_mixing=True)
    last_inputs = network.layers[-1].sources
    variations = [
        label_variation(network.activations(inputs, last_inputs), labels)
        for inputs, labels in _mixtures(training, examples, graphs, mixup_alpha, seed)
    ]
    return float(np.median(variations) / (4 * examples))


def label_variation(features: np.ndarray, labels: np.ndarray) -> float:
    """trace(Y' L Y). Each example links to its nearest neighbour by angle, or to all that are equally near."""
    directions = np.float64(features) / np.maximum(np.linalg.norm(features, axis=1, keepdims=True), 1e-6)
    distances = cdist(directions, directions, "sqeuclidean")
    np.fill_diagonal(distances, np.inf)
    links = distances <= distances.min(axis=1, keepdims=True)
    weighed = labels / np.sqrt(links.sum(axis=1, keepdims=True))
    return float(np.sum(labels**2) - np.sum(weighed * (links @ weighed)))


@per_task
def _mixtures(training: TrainingSet, count: int, graphs: int, alpha: float, seed: int) -> list[tuple[Any, np.ndarray]]:
    """Per graph, mixed inputs and their mixed one-hot labels. A class with too few examples repeats them."""
    require(count >= 2 and graphs >= 1, "vpm needs 2 or more examples, and 1 or more graphs")
    rng, classes = np.random.RandomState(seed), np.unique(training.labels, return_inverse=True)[1]
    members = [np.flatnonzero(classes == label) for label in range(classes.max() + 1)]
    per_class = max(count // len(members), 1)
    chosen = np.stack(
        [np.concatenate([np.resize(rng.permutation(rows), per_class) for rows in members]) for _ in range(graphs)]
    )
    examples, _ = stored(training, chosen.ravel())

    def mixture(graph: int) -> tuple[Rows, np.ndarray]:
        size = chosen.shape[1]
        partners, shares = rng.permutation(size), rng.beta(alpha, alpha, (size,))

        def mix(array: Any, rows: np.ndarray, start: int = 0) -> np.ndarray:
            share = shares[rows].reshape([-1] + [1] * (len(array.shape) - 1))
            return share * array[start + rows] + (1 - share) * array[start + partners[rows]]

        inputs = Rows(size, examples.shape[1:], lambda rows: mix(examples, rows, graph * size), examples.dtype)
        return inputs, mix(np.eye(len(members))[classes[chosen[graph]]], np.arange(size))

    inputs, labels = zip(*map(mixture, range(graphs)))
    return list(zip(training.kept(*inputs), labels))
