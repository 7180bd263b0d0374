"""The fractal measure of Alexiev, "Fractal Dimension Generalization Measure" (2020).

It compares the correlation dimension D2 of the model's decision boundary, probed by mixup, with that of the
boundary between the training labels. Equations 1 and 2 are in pgdl_measures/correlation.py; 3 and 4 are here.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from pgdl_measures.correlation import ClosePairs, choose_radii, close_pairs, dimension, pair_counts, pair_distances
from pgdl_measures.data.examples import as_examples
from pgdl_measures.data.rows import Rows
from pgdl_measures.data.tokens import opened_for_mixing
from pgdl_measures.precision import predict_labels
from pgdl_measures.sampling import draw_batches, per_task, require, stored


def complexity(
    model: tf.keras.Model,
    dataset: tf.data.Dataset,
    batches: int = 100,
    batch_size: int = 128,
    low_quantile: float = 0.01,
    high_quantile: float = 0.3,
    radii: int = 10,
    spacing: str = "log",
    radii_per: str = "dataset",
    min_radii: int = 2,
    distance: str = "euclidean",
    mixup_alpha: float = 1.0,
    precision: str = "float32",
    seed: int = 0,
) -> float:
    model, dataset = opened_for_mixing(model, dataset)
    radius_rule = (low_quantile, high_quantile, radii, spacing, radii_per)
    probe = prepare(dataset, batches, batch_size, radius_rule, distance, mixup_alpha, seed)
    data_dimension = dimension_of_data(
        dataset, min_radii, batches, batch_size, radius_rule, distance, mixup_alpha, seed
    )
    labels = predict_labels(model, probe.mixed, precision)
    mixup_dimension = dimension(pair_counts(probe.mixed_pairs, labels), probe.radii, min_radii)
    return difference(float(mixup_dimension), data_dimension)


def difference(mixup_dimension: float, data_dimension: float) -> float:
    """Equation 4."""
    return abs(1 - mixup_dimension / data_dimension)


class Probe(NamedTuple):
    """All that does not depend on the model. Sharing it also gives every model the same batches."""

    radii: tf.Tensor  # [batches, radii]
    data_counts: tf.Tensor  # [batches, radii]
    mixed: tf.Tensor | Rows  # [batches * batch size, ...], made anew for each model if too large to keep
    mixed_pairs: ClosePairs


@per_task
def prepare(
    dataset: tf.data.Dataset,
    batches: int,
    batch_size: int,
    radius_rule: tuple[float, float, int, str, str],
    distance: str,
    mixup_alpha: float,
    seed: int,
) -> Probe:
    training = as_examples(dataset)
    chosen, partners, shares = draw_mixup(len(training.labels), batches, batch_size, mixup_alpha, seed)
    examples, labels = stored(dataset, np.concatenate([chosen.ravel(), partners.ravel()]))
    positions = np.arange(chosen.size).reshape(chosen.shape)

    def mix(rows: np.ndarray) -> np.ndarray:
        t = shares.ravel()[rows].reshape([-1] + [1] * (len(examples.shape) - 1))
        return t * examples[rows] + (1 - t) * examples[chosen.size + rows]  # equation 3, in float64

    distances = tf.stack([pair_distances(training.points(examples[batch]), distance) for batch in positions])
    radii = choose_radii(distances, *radius_rule)
    data_counts = pair_counts(close_pairs(distances, radii), labels[positions])

    mixed_distances = tf.stack([pair_distances(training.points(mix(batch)), distance) for batch in positions])
    (mixed,) = training.kept(Rows(chosen.size, examples.shape[1:], mix))
    return Probe(radii, data_counts, mixed, close_pairs(mixed_distances, radii))


@per_task
def dimension_of_data(dataset: tf.data.Dataset, min_radii: int, *settings: Any) -> float:
    probe = prepare(dataset, *settings)
    found = float(dimension(probe.data_counts, probe.radii, min_radii))
    require(found > 0, "D2(X) is 0: too few close pairs differ in label. Raise batch_size or high_quantile")
    return found


def draw_mixup(
    examples: int, batches: int, batch_size: int, alpha: float, seed: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each sample's index, its partner's, and its share t of the mixture, uniform for alpha = 1: [batches, size]."""
    require(batches >= 1 and min(batch_size, examples) >= 2, "the measure needs a batch of two or more examples")
    rng = np.random.RandomState(seed)
    chosen, partners = (draw_batches(rng, examples, batches, batch_size) for _ in range(2))
    return chosen, partners, rng.beta(alpha, alpha, chosen.shape)
