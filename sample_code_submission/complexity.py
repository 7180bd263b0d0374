"""The fractal measure of Alexiev, "Fractal Dimension Generalization Measure" (2020).

It compares the correlation dimension D2 of the model's decision boundary, probed by mixup, with that of the
boundary between the training labels. Equations 1 and 2 are in pgdl_measures/correlation.py; 3 and 4 are here.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from pgdl_measures.correlation import ClosePairs, choose_radii, close_pairs, dimension, pair_counts, pair_distances
from pgdl_measures.precision import predict_labels
from pgdl_measures.sampling import draw_batches, gather, per_task, require, training_labels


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
    radius_rule = (low_quantile, high_quantile, radii, spacing, radii_per)
    probe = prepare(dataset, batches, batch_size, radius_rule, distance, mixup_alpha, seed)
    data_dimension = dimension(probe.data_counts, probe.radii, min_radii)
    require(data_dimension > 0, "D2(X) is 0: too few close pairs differ in label. Raise batch_size or high_quantile")

    labels = predict_labels(model, probe.mixed, precision)
    mixup_dimension = dimension(pair_counts(probe.mixed_pairs, labels), probe.radii, min_radii)
    return float(tf.abs(1 - mixup_dimension / data_dimension))  # equation 4


class Probe(NamedTuple):
    """All that does not depend on the model. Sharing it also gives every model the same batches."""

    radii: tf.Tensor  # [batches, radii]
    data_counts: tf.Tensor  # [batches, radii]
    mixed: tf.Tensor  # [batches * batch size, ...]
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
    chosen, partners, shares = draw_mixup(len(training_labels(dataset)), batches, batch_size, mixup_alpha, seed)
    (x1, x2), (labels, _) = gather(dataset, np.stack([chosen, partners]))

    distances = tf.stack([pair_distances(batch, distance) for batch in x1])
    radii = choose_radii(distances, *radius_rule)
    data_counts = pair_counts(close_pairs(distances, radii), labels)

    mixed, mixed_distances = [], []
    for first, second, share in zip(x1, x2, shares):
        t = tf.reshape(share, [-1] + [1] * (first.ndim - 1))
        batch = t * tf.cast(first, tf.float64) + (1 - t) * tf.cast(second, tf.float64)  # equation 3
        mixed.append(tf.cast(batch, tf.float32))
        mixed_distances.append(pair_distances(batch, distance))
    return Probe(radii, data_counts, tf.concat(mixed, 0), close_pairs(tf.stack(mixed_distances), radii))


def draw_mixup(
    examples: int, batches: int, batch_size: int, alpha: float, seed: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each sample's index, its partner's, and its share t of the mixture, uniform for alpha = 1: [batches, size]."""
    require(batches >= 1 and min(batch_size, examples) >= 2, "the measure needs a batch of two or more examples")
    rng = np.random.RandomState(seed)
    chosen, partners = (draw_batches(rng, examples, batches, batch_size) for _ in range(2))
    return chosen, partners, rng.beta(alpha, alpha, chosen.shape)
