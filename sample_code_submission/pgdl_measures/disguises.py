"""Ways to disguise training examples, so that a model must classify them and cannot just remember them.

Each takes a random state, the examples and their groups. Examples of one group have one label, and may be mixed.
"""

from __future__ import annotations

import numpy as np

from pgdl_measures.blends import match_histograms, shift
from pgdl_measures.sampling import same_class_partners

_ROOT_HALF = 0.5**0.5  # a sum of two deviations, times this, varies as much as one
_NEIGHBOURS = 16
_JITTER = 1.5
_ROWS_AT_ONCE = 512


def shifted(rng: np.random.RandomState, images: np.ndarray, groups: np.ndarray) -> np.ndarray:
    return shift(rng, images)


def summed(rng: np.random.RandomState, images: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """A midpoint, moved away from the class's mean until it is as unusual as a real image."""
    means = _group_means(images, groups)
    return means + _ROOT_HALF * (images + _partners(rng, images, groups) - 2 * means)


def subtracted(rng: np.random.RandomState, images: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The class's mean plus the difference of two images."""
    difference = shift(rng, images) - shift(rng, _partners(rng, images, groups))
    return _group_means(images, groups) + _ROOT_HALF * difference


def recoloured(rng: np.random.RandomState, images: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """With another image's histogram."""
    return match_histograms(shift(rng, images), _partners(rng, images, groups))


def relit(rng: np.random.RandomState, images: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """With another image's brightness and contrast, channel by channel."""
    images = shift(rng, images)
    count, _, _, channels = images.shape
    pixels = np.moveaxis(images.reshape(count, -1, channels), 1, 2).copy()
    mean = pixels.mean(axis=2, keepdims=True, dtype=np.float64).astype(np.float32)  # exact for a flat channel
    pixels -= mean
    deviation, partners = np.sqrt(np.mean(pixels**2, axis=2, keepdims=True)), same_class_partners(rng, groups)
    relit = mean[partners] + pixels * (deviation[partners] / np.where(deviation > 0, deviation, np.inf))
    return np.moveaxis(relit, 1, 2).reshape(images.shape)


def crossed(rng: np.random.RandomState, vectors: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Each entry comes from one of two examples."""
    return np.where(rng.randint(2, size=vectors.shape, dtype=bool), vectors, _partners(rng, vectors, groups))


def jittered(rng: np.random.RandomState, vectors: np.ndarray, groups: np.ndarray, near: np.ndarray) -> np.ndarray:
    """Moved as the data varies there: along the line between two of its neighbours, of any class.

    `vectors` repeats the examples that `near` lists the neighbours of.
    """
    rows = np.arange(len(vectors)) % len(near)
    first, second = (vectors[near[rows, rng.randint(near.shape[1], size=len(rows))]] for _ in range(2))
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


def _partners(rng: np.random.RandomState, examples: np.ndarray, groups: np.ndarray) -> np.ndarray:
    return examples[same_class_partners(rng, groups)]


def _group_means(examples: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Per example."""
    places = np.unique(groups, return_inverse=True)[1]
    means = [examples[places == place].mean(axis=0, dtype=np.float64) for place in range(places.max() + 1)]
    return np.array(means, np.float32)[places]
