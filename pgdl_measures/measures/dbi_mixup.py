"""The competition's winner (Natekar and Sharma, arXiv 2012.02775): class overlap times the error under mixup."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from pgdl_measures import opened
from pgdl_measures.data.examples import TrainingSet
from pgdl_measures.data.rows import Rows, rows_of
from pgdl_measures.networks.base import first_layer_output
from pgdl_measures.sampling import draw_batches, per_task, require, stored

_AT_ONCE = 8192  # midpoints, since all their logits for 1,000 classes would take gigabytes


def complexity(
    model: Any,
    dataset: Any,
    draws: int = 10,
    draw_size: int = 120,
    pool: int = 4,
    mixup_batches: int = 10,
    per_class: int = 10,
    seed: int = 0,
) -> float:
    network, examples = opened(model, dataset, for_mixing=True)
    position, drawn = first_layer_output(network), zip(*_draws(examples, draws, draw_size, seed))
    overlaps = [davies_bouldin(network.activations(inputs, [position], pool), labels) for inputs, labels in drawn]

    midpoints, pair_labels, weights = _same_class_midpoints(examples, mixup_batches, per_class, seed)
    starts = range(0, len(midpoints), _AT_ONCE)
    parts = (rows_of(midpoints, np.arange(start, min(start + _AT_ONCE, len(midpoints)))) for start in starts)
    wrong = np.concatenate([network.logits(part).argmax(axis=1) for part in parts]) != pair_labels
    return float(np.mean(overlaps) * np.average(wrong, weights=weights))


def davies_bouldin(features: np.ndarray, labels: np.ndarray) -> float:
    """The mean, over the classes, of the worst ratio of spread to separation against any other class."""
    groups = [features[labels == label].astype(np.float64) for label in np.unique(labels)]
    centres = np.stack([group.mean(0) for group in groups])
    spreads = np.array([np.linalg.norm(group - centre, axis=1).mean() for group, centre in zip(groups, centres)])
    separations = cdist(centres, centres)
    ratios = (spreads[:, None] + spreads) / np.where(separations > 0, separations, np.inf)
    return float(ratios.max(1).mean())


@per_task
def _draws(examples: TrainingSet, draws: int, size: int, seed: int) -> tuple[list[Any], list[np.ndarray]]:
    indices = draw_batches(np.random.RandomState(seed), len(examples.labels), draws, size)
    inputs, labels = stored(examples, indices.ravel())
    by_draw = (rows_of(inputs, draw) for draw in np.split(np.arange(indices.size), draws))
    return examples.kept(*by_draw), np.split(labels, draws)


@per_task
def _same_class_midpoints(examples: TrainingSet, batches: int, per_class: int, seed: int) -> tuple[Any, ...]:
    """Of the same-class pairs within each batch. They are weighted by batch, then by class."""
    size = per_class * (examples.labels.max() + 1)
    source, indices = examples.first_or_drawn(batches * size, seed)
    records, labels = stored(source, np.resize(indices, batches * size))  # a short dataset repeats
    pairs, weights = [], []
    for label in np.unique(labels):
        members = np.flatnonzero(labels == label)
        by_batch = [list(itertools.combinations(members[members // size == batch], 2)) for batch in range(batches)]
        by_batch = [found for found in by_batch if found]
        for found in by_batch:
            pairs += found
            weights += [1 / (len(found) * len(by_batch))] * len(found)
    require(pairs, "dbi_mixup needs two examples of one class in a batch. Raise per_class")
    first, second = np.array(pairs).T
    midpoints = Rows(len(pairs), source.shape, lambda at: (records[first[at]] + records[second[at]]) / 2, source.dtype)
    return (*examples.kept(midpoints), labels[first], np.array(weights))
