"""Equations 1 and 2: the correlation dimension of the boundary between labels, estimated batch by batch."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

# A squared distance below this share of the points' squared norms is rounding error: the points are duplicates.
_ROUNDING = 1e-13


def pair_distances(batch: Any, distance: str = "euclidean") -> tf.Tensor:
    """[size, ...] -> [pairs]: between flattened samples, over unordered pairs of distinct ones."""
    require(distance in ("euclidean", "manhattan"), "distance must be euclidean or manhattan")
    size = len(batch)
    # float64, since a GPU rounds float32 products to TF32. Centred, since far from the origin the norms would cancel.
    points = tf.cast(tf.reshape(batch, [size, -1]), tf.float64)
    points -= tf.reduce_mean(points, 0)
    if distance == "manhattan":
        table = tf.stack([tf.reduce_sum(tf.abs(points - point), 1) for point in tf.unstack(points)])
    else:
        norms = tf.reduce_sum(tf.square(points), 1)
        both = norms[:, None] + norms[None, :]
        squares = both - 2 * tf.matmul(points, points, transpose_b=True)
        table = tf.sqrt(tf.where(squares > _ROUNDING * both, squares, tf.zeros_like(squares)))
    first, second = np.triu_indices(size, 1)
    return tf.gather(tf.reshape(table, [-1]), first * size + second)


def choose_radii(distances: tf.Tensor, low: float, high: float, count: int, spacing: str, per: str) -> tf.Tensor:
    """[batches, pairs] -> [batches, count]: radii between two quantiles of the distances."""
    require(0 <= low < high <= 1, "the quantiles need 0 <= low_quantile < high_quantile <= 1")
    require(count >= 2, "radii must be 2 or more")
    require(spacing in ("log", "linear"), "spacing must be log or linear")
    require(per in ("dataset", "batch"), "radii_per must be dataset or batch")
    steps = tf.constant(np.linspace(0, 1, count))

    def between_quantiles(distances: tf.Tensor) -> tf.Tensor:
        positive = tf.sort(tf.boolean_mask(distances, distances > 0))  # a duplicate's distance has no logarithm
        require(len(positive), "all sampled inputs are equal, so there are no distances. Check the training data")
        smallest, largest = _quantile(positive, low), _quantile(positive, high)
        if spacing == "linear":
            return smallest + (largest - smallest) * steps
        return smallest * (largest / smallest) ** steps

    if per == "batch":
        return tf.stack([between_quantiles(batch) for batch in tf.unstack(distances)])
    return tf.tile(between_quantiles(distances)[None], [len(distances), 1])


def _quantile(ordered: tf.Tensor, share: float) -> tf.Tensor:
    position = share * (len(ordered) - 1)
    below, above = ordered[math.floor(position)], ordered[math.ceil(position)]
    return below + (above - below) * (position % 1)


class ClosePairs(NamedTuple):
    """The pairs within the largest radius. No other pair can be counted, whatever the labels."""

    first: tf.Tensor  # [pairs]: positions among all batches' samples
    second: tf.Tensor
    shell: tf.Tensor  # [pairs]: batch * radii + the first radius that reaches the pair
    batches: int
    radii: int


def close_pairs(distances: tf.Tensor, radii: tf.Tensor) -> ClosePairs:
    """`distances` is [batches, pairs], `radii` is [batches, radii]."""
    (batches, pairs), count = distances.shape, radii.shape[1]
    size = math.ceil(math.sqrt(2 * pairs))
    # On a lattice of inputs a radius equals many distances exactly; rounding must not decide which are within it.
    shells = tf.searchsorted(radii * (1 + 1e-10), distances, out_type=tf.int64)
    close = tf.where(shells < count)
    batch, pair = tf.unstack(close, axis=1)
    first, second = (batch * size + tf.gather(ends, pair) for ends in np.triu_indices(size, 1))
    return ClosePairs(first, second, batch * count + tf.gather_nd(shells, close), batches, count)


def pair_counts(pairs: ClosePairs, labels: Any) -> tf.Tensor:
    """Equation 1. C(r), the number of pairs with different labels within r: [batches, radii]."""
    labels = tf.reshape(labels, [-1])
    differ = tf.cast(tf.not_equal(tf.gather(labels, pairs.first), tf.gather(labels, pairs.second)), tf.float64)
    per_shell = tf.math.unsorted_segment_sum(differ, pairs.shell, pairs.batches * pairs.radii)
    return tf.cumsum(tf.reshape(per_shell, [pairs.batches, pairs.radii]), axis=1)


def dimension(counts: tf.Tensor, radii: tf.Tensor, min_radii: int = 2) -> tf.Tensor:
    """Equation 2. D2, the least-squares slope of log C(r) against log r, averaged over the batches.

    Radii with a count of 0 are left out, and so is a batch with fewer than `min_radii` left. If no batch is left
    there is no boundary, as for a model that predicts one class, and D2 is 0.
    """
    require(2 <= min_radii <= radii.shape[1], "min_radii must lie between 2 and radii")
    used = tf.cast(counts > 0, tf.float64)
    used_radii = tf.reduce_sum(used, 1)

    def centred(values: tf.Tensor) -> tf.Tensor:
        values -= values[:, -1:]  # a constant row then stays exactly 0
        return used * (values - tf.math.divide_no_nan(tf.reduce_sum(used * values, 1), used_radii)[:, None])

    log_r, log_c = centred(tf.math.log(radii)), centred(tf.math.log(tf.maximum(counts, 1)))
    slopes = tf.math.divide_no_nan(tf.reduce_sum(log_r * log_c, 1), tf.reduce_sum(log_r * log_r, 1))
    fitted = tf.cast(used_radii >= min_radii, tf.float64)
    return tf.math.divide_no_nan(tf.reduce_sum(fitted * slopes), tf.reduce_sum(fitted))


def require(condition: Any, message: str) -> None:
    if not condition:
        raise ValueError(message)
