"""The fractal measure of Alexiev, "Fractal Dimension Generalization Measure" (2020).

It compares the correlation dimension D2 of the model's decision boundary, probed by mixup, with that of the
boundary between the training labels.

    Equation 1, the pair counts C(r)      pair_counts, in correlation.py
    Equation 2, the dimension D2          dimension, in correlation.py
    Equation 3, the mixed samples         mixup, below
    Equation 4, the measure M             measure, below

All four are TensorFlow ops, so they run on a GPU if there is one. They also run on Python 3.7 with TensorFlow 2.2.
"""

from __future__ import annotations

import weakref
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from correlation import ClosePairs, choose_radii, close_pairs, dimension, pair_counts, pair_distances, require
from embeddings import EmbeddedTokens, embeddings_in
from predictions import predict_labels
from training_data import TrainingData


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
    settings = Settings(batches, batch_size, radius_rule, min_radii, distance, mixup_alpha, seed)
    probe, labels = label_mixtures(model, dataset, settings, precision)
    return float(measure(probe, labels))


def mixup(x1: tf.Tensor, x2: tf.Tensor, t: tf.Tensor) -> tf.Tensor:
    """Equation 3, with one share t for each pair of examples. In float64, like the distances between the results."""
    t = tf.reshape(t, [-1] + [1] * (len(x1.shape) - 1))
    return t * tf.cast(x1, tf.float64) + (1 - t) * tf.cast(x2, tf.float64)


def measure(probe: Probe, labels: tf.Tensor) -> tf.Tensor:
    """Equation 4. M = |1 - D2(X_mixup) / D2(X)|, where `labels` are the model's for the mixed samples."""
    mixup_dimension = dimension(pair_counts(probe.mixed_pairs, labels), probe.radii, probe.min_radii)
    return tf.abs(1 - mixup_dimension / probe.data_dimension)


class Settings(NamedTuple):
    batches: int
    batch_size: int
    radius_rule: tuple[float, float, int, str, str]  # the arguments of `choose_radii`
    min_radii: int
    distance: str
    mixup_alpha: float
    seed: int


class Probe(NamedTuple):
    """All that does not depend on the model. Sharing it also gives every model the same batches."""

    radii: tf.Tensor  # [batches, radii]
    min_radii: int
    data_counts: tf.Tensor  # [batches, radii]
    data_dimension: tf.Tensor  # D2(X)
    mixed: Any  # X_mixup, as [batches * batch size, ...]
    mixed_pairs: ClosePairs


# The harness passes one dataset object to all of a task's models.
_probes: weakref.WeakKeyDictionary[Any, dict[Settings, Probe]] = weakref.WeakKeyDictionary()


def label_mixtures(model: Any, dataset: Any, settings: Settings, precision: str) -> tuple[Probe, tf.Tensor]:
    """The mixed samples, and the labels that the model gives them."""
    if embeddings_in(model):  # each model has its own, so nothing is shared
        tokens = EmbeddedTokens(model, dataset)
        probe = prepare(tokens, settings)
        return probe, predict_labels(tokens.run_model, probe.mixed, precision)
    if settings not in _probes.get(dataset, {}):
        _probes.pop(dataset, None)  # frees the old one before the new one is built
        _probes[dataset] = {settings: prepare(TrainingData(dataset), settings)}
    probe = _probes[dataset][settings]
    return probe, predict_labels(model, probe.mixed, precision)


def prepare(data: TrainingData, settings: Settings) -> Probe:
    batches, batch_size, radius_rule, min_radii, distance, alpha, seed = settings
    chosen, partners, shares = draw_mixup(len(data.labels), batches, batch_size, alpha, seed)
    # A row is a place among all batches' samples. The partners' rows follow those of the chosen examples.
    inputs_at, t = data.load(np.concatenate([chosen.ravel(), partners.ravel()])), tf.constant(shares.ravel())

    def mixed_at(rows: Any) -> tf.Tensor:
        return mixup(inputs_at(rows), inputs_at(rows + chosen.size), tf.gather(t, rows))

    def distances_in_batches(samples_at: Any) -> tf.Tensor:
        rows = np.arange(chosen.size).reshape(chosen.shape)
        return tf.stack([pair_distances(data.points(samples_at(batch)), distance) for batch in rows])

    distances = distances_in_batches(inputs_at)
    radii = choose_radii(distances, *radius_rule)
    data_counts = pair_counts(close_pairs(distances, radii), tf.gather(data.labels, chosen))
    data_dimension = dimension(data_counts, radii, min_radii)
    require(data_dimension > 0, "D2(X) is 0: too few close pairs differ in label. Raise batch_size or high_quantile")
    mixed_pairs = close_pairs(distances_in_batches(mixed_at), radii)
    return Probe(radii, min_radii, data_counts, data_dimension, data.keep(mixed_at, chosen.size), mixed_pairs)


def draw_mixup(
    examples: int, batches: int, batch_size: int, alpha: float, seed: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each sample's index, its partner's, and its share t of the mixture, uniform for alpha = 1: [batches, size]."""
    size = min(batch_size, examples)
    require(batches >= 1 and size >= 2, "the measure needs a batch of two or more examples")
    rng = np.random.RandomState(seed)  # NumPy's, whose draws are the same in every version and on every device
    chosen, partners = ([rng.choice(examples, size, replace=False) for _ in range(batches)] for _ in range(2))
    return np.stack(chosen), np.stack(partners), rng.beta(alpha, alpha, (batches, size))
