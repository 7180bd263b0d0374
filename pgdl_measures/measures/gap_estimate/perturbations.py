"""Ways to perturb training images, so that a model must classify them and cannot just remember them.

Each takes a random state, the images, their groups and their classes' means. Images of one group may be mixed.
"""

from __future__ import annotations

import numpy as np

from pgdl_measures.data import perturbations as shared
from pgdl_measures.sampling import same_class_partners

State = np.random.RandomState

_ROOT_HALF = 0.5**0.5  # a sum of two deviations, times this, varies as much as one
_FAINT_SHARE = 0.39
_WHOLE_PIXEL_SIDE = 28


def add_faint_image(rng: State, images: np.ndarray, groups: np.ndarray, means: np.ndarray) -> np.ndarray:
    """With a little of another image added or taken away. It varies as much as a real image."""
    signs = np.float32(rng.choice([-1, 1], (len(images), 1, 1, 1)))
    added = _FAINT_SHARE * signs * (_partners(rng, images, groups) - means)
    return means + (1 - _FAINT_SHARE**2) ** 0.5 * (images - means) + added


def shifted(rng: State, images: np.ndarray, groups: np.ndarray, means: np.ndarray) -> np.ndarray:
    return _shift(rng, images)


def overlay(rng: State, images: np.ndarray, groups: np.ndarray, means: np.ndarray) -> np.ndarray:
    return (_shift(rng, images) + _shift(rng, _partners(rng, images, groups))) / 2


def summed(rng: State, images: np.ndarray, groups: np.ndarray, means: np.ndarray) -> np.ndarray:
    """A midpoint, moved away from the class's mean until it is as unusual as a real image."""
    return means + _ROOT_HALF * (images + _partners(rng, images, groups) - 2 * means)


def subtracted(rng: State, images: np.ndarray, groups: np.ndarray, means: np.ndarray) -> np.ndarray:
    """The class's mean plus the difference of two images."""
    return means + _ROOT_HALF * (_shift(rng, images) - _shift(rng, _partners(rng, images, groups)))


def recoloured(rng: State, images: np.ndarray, groups: np.ndarray, means: np.ndarray) -> np.ndarray:
    """With another image's histogram."""
    return shared.match_histograms(_shift(rng, images), _partners(rng, images, groups))


def relit(rng: State, images: np.ndarray, groups: np.ndarray, means: np.ndarray) -> np.ndarray:
    """With another image's brightness and contrast, channel by channel."""
    images = _shift(rng, images)
    count, _, _, channels = images.shape
    pixels = np.moveaxis(images.reshape(count, -1, channels), 1, 2).copy()
    mean = pixels.mean(axis=2, keepdims=True, dtype=np.float64).astype(np.float32)  # exact for a flat channel
    pixels -= mean
    deviation, partners = np.sqrt(np.mean(pixels**2, axis=2, keepdims=True)), same_class_partners(rng, groups)
    relit = mean[partners] + pixels * (deviation[partners] / np.where(deviation > 0, deviation, np.inf))
    return np.moveaxis(relit, 1, 2).reshape(images.shape)


def patchwork(rng: State, images: np.ndarray, groups: np.ndarray, means: np.ndarray) -> np.ndarray:
    return shared.patchwork(rng, images, groups)


def _shift(rng: State, images: np.ndarray) -> np.ndarray:
    """In a tiny image a whole pixel would change the class, so there it goes a part of the way."""
    shifted, share = shared.shift(rng, images), max(images.shape[1:3]) / _WHOLE_PIXEL_SIDE
    return shifted if share >= 1 else images + np.float32(share) * (shifted - images)


def _partners(rng: State, images: np.ndarray, groups: np.ndarray) -> np.ndarray:
    return images[same_class_partners(rng, groups)]
