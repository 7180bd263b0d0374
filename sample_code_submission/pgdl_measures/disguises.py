"""Ways to disguise training examples, so that a model must classify them and cannot just remember them.

Each takes a random state, the examples and their groups. Examples of one group have one label, and may be mixed.
"""

from __future__ import annotations

import numpy as np
import tensorflow as tf

from pgdl_measures.blending import match_histograms, shift
from pgdl_measures.sampling import same_class_partners

_ROOT_HALF = 0.5**0.5  # a sum of two deviations, times this, varies as much as one
_NEIGHBOURS = 16
_JITTER = 1.5
_ROWS_AT_ONCE = 512


def shifted(rng: np.random.RandomState, images: tf.Tensor, groups: np.ndarray) -> tf.Tensor:
    return shift(rng, images)


def summed(rng: np.random.RandomState, images: tf.Tensor, groups: np.ndarray) -> tf.Tensor:
    """A midpoint, moved away from the class's mean until it is as unusual as a real image."""
    means = _group_means(images, groups)
    return means + _ROOT_HALF * (images + _partners(rng, images, groups) - 2 * means)


def subtracted(rng: np.random.RandomState, images: tf.Tensor, groups: np.ndarray) -> tf.Tensor:
    """The class's mean plus the difference of two images."""
    difference = shift(rng, images) - shift(rng, _partners(rng, images, groups))
    return _group_means(images, groups) + _ROOT_HALF * difference


def recoloured(rng: np.random.RandomState, images: tf.Tensor, groups: np.ndarray) -> tf.Tensor:
    """With another image's histogram."""
    return match_histograms(shift(rng, images), _partners(rng, images, groups))


def relit(rng: np.random.RandomState, images: tf.Tensor, groups: np.ndarray) -> tf.Tensor:
    """With another image's brightness and contrast, channel by channel."""
    images = shift(rng, images)
    mean, variance = tf.nn.moments(images, [1, 2], keepdims=True)
    new_mean, new_variance = tf.nn.moments(_partners(rng, images, groups), [1, 2], keepdims=True)
    return new_mean + (images - mean) * tf.sqrt(tf.math.divide_no_nan(new_variance, variance))


def crossed(rng: np.random.RandomState, vectors: tf.Tensor, groups: np.ndarray) -> tf.Tensor:
    """Each entry comes from one of two examples."""
    return tf.where(rng.randint(2, size=vectors.shape, dtype=bool), vectors, _partners(rng, vectors, groups))


def jittered(rng: np.random.RandomState, vectors: tf.Tensor, groups: np.ndarray, near: np.ndarray) -> tf.Tensor:
    """Moved as the data varies there: along the line between two of its neighbours, of any class.

    `vectors` repeats the examples that `near` lists the neighbours of.
    """
    rows = np.arange(len(vectors)) % len(near)
    first, second = (tf.gather(vectors, near[rows, rng.randint(near.shape[1], size=len(rows))]) for _ in range(2))
    return vectors + _JITTER * (first - second)


def neighbours(examples: np.ndarray) -> np.ndarray:
    """[examples, neighbours]: the positions of the nearest others, once every entry has the same variance."""
    points = np.float64(examples.reshape(len(examples), -1))
    points -= points.mean(axis=0)
    points /= np.maximum(points.std(axis=0), 1e-30)
    squares, count, nearest = np.einsum("ij,ij->i", points, points), max(min(_NEIGHBOURS, len(points) - 1), 1), []
    for start in range(0, len(points), _ROWS_AT_ONCE):
        distances = squares - 2 * points[start : start + _ROWS_AT_ONCE] @ points.T
        np.fill_diagonal(distances[:, start:], np.inf)
        nearest.append(np.sort(np.argpartition(distances, count - 1)[:, :count]))
    return np.concatenate(nearest)


def _partners(rng: np.random.RandomState, examples: tf.Tensor, groups: np.ndarray) -> tf.Tensor:
    return tf.gather(examples, same_class_partners(rng, groups))


def _group_means(examples: tf.Tensor, groups: np.ndarray) -> tf.Tensor:
    """Per example. On the host, since a GPU adds up segments in no fixed order."""
    values, places = examples.numpy(), np.unique(groups, return_inverse=True)[1]
    means = [values[places == place].mean(axis=0, dtype=np.float64) for place in range(places.max() + 1)]
    return tf.gather(np.array(means, np.float32), places)
