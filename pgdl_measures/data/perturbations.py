"""Makes examples that the model has never seen, each from a few training examples of one class."""

from __future__ import annotations

from typing import Callable

import numpy as np

from pgdl_measures.sampling import same_class_partners

_PIECES = 3
_PATCH_SIZE = 1 / 8  # the correlation length of a patchwork's pattern, in sides of the image
_SEAM_SHARPNESS = 4
_SHIFT = 1 / 32  # in sides of the image, and at least a pixel
_KNOTS = 16
_VALUES_AT_ONCE = 2**18  # so that the steps' copies stay in the processor's cache
_DIRECTIONS = np.delete(list(np.ndindex(3, 3)), 4, axis=0) - 1


def midpoints(rng: np.random.RandomState, examples: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return (examples + examples[same_class_partners(rng, labels)]) / 2


def overlay(rng: np.random.RandomState, images: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The midpoint of two images, each first shifted out of the place where the model remembers it."""
    partners = images[same_class_partners(rng, labels)]
    return (shift(rng, images) + shift(rng, partners)) / 2


def patchwork(rng: np.random.RandomState, images: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Patches of several images, in another patchwork's colours: a model trained with crops still remembers those."""
    joined = _patched(rng, images, labels)
    return match_histograms(joined, joined[same_class_partners(rng, labels)])


def _patched(rng: np.random.RandomState, images: np.ndarray, labels: np.ndarray) -> np.ndarray:
    shares = patch_shares(rng, *images.shape[:3])
    partners = [same_class_partners(rng, labels) for _ in range(_PIECES - 1)]

    def patched(rows: slice) -> np.ndarray:
        # As differences, so that a flat background stays exactly flat.
        own, pieces = images[rows], enumerate(partners, 1)
        return own + sum(shares[rows, ..., piece, None] * (images[other[rows]] - own) for piece, other in pieces)

    return _in_chunks(patched, *images.shape)


def shift(rng: np.random.RandomState, images: np.ndarray) -> np.ndarray:
    """One step in one of the eight directions, with the borders reflected."""
    chosen, shifted = rng.randint(len(_DIRECTIONS), size=len(images)), np.empty_like(images)
    down, across = (max(round(_SHIFT * (side - 1)), 1) for side in images.shape[1:3])
    for number, (row, column) in enumerate((_DIRECTIONS + 1) * [down, across]):
        padded = np.pad(images[chosen == number], [(0, 0), (down, down), (across, across), (0, 0)], "reflect")
        shifted[chosen == number] = padded[:, row : row + images.shape[1], column : column + images.shape[2]]
    return shifted


def patch_shares(rng: np.random.RandomState, count: int, height: int, width: int) -> np.ndarray:
    """[count, height, width, pieces]: each piece takes the places where its own smooth random field is highest."""
    knots, down, across = rng.standard_normal((count, _PIECES, _KNOTS, _KNOTS)), _smoother(height), _smoother(width)

    def shares(rows: slice) -> np.ndarray:
        fields = down @ knots[rows] @ across.T
        fields -= fields.mean(axis=(2, 3), keepdims=True)
        fields *= _SEAM_SHARPNESS / fields.std(axis=(1, 2, 3), keepdims=True)
        weights = np.exp((fields - fields.max(axis=1, keepdims=True)).astype(np.float32))
        return np.moveaxis(weights / weights.sum(axis=1, keepdims=True), 1, -1)

    return _in_chunks(shares, count, height, width, _PIECES)


def _smoother(side: int) -> np.ndarray:
    """[side, knots]: Gaussian weights."""
    offsets = (np.arange(side)[:, None] + 0.5) / side - (np.arange(_KNOTS) + 0.5) / _KNOTS
    weights = np.exp(-0.5 * (offsets / _PATCH_SIZE) ** 2)
    return weights / weights.sum(axis=1, keepdims=True)


def match_histograms(images: np.ndarray, palettes: np.ndarray) -> np.ndarray:
    """Gives each pixel the value of the same rank in the palette, channel by channel. Equal pixels stay equal."""
    return _in_chunks(lambda rows: _matched(images[rows], palettes[rows]), *images.shape)


def _matched(images: np.ndarray, palettes: np.ndarray) -> np.ndarray:
    count, height, width, channels = images.shape
    pixels, colours = (np.moveaxis(x, -1, 1).reshape(-1, height * width) for x in (images, palettes))
    order = np.argsort(pixels) + np.arange(0, pixels.size, height * width)[:, None]
    ordered = pixels.take(order)
    is_new = np.ones(pixels.shape, bool)
    is_new[:, 1:] = ordered[:, 1:] > ordered[:, :-1]
    lowest_ranks = np.maximum.accumulate(np.where(is_new.ravel(), np.arange(pixels.size), 0))
    matched = np.empty(pixels.size, palettes.dtype)
    matched[order.ravel()] = np.sort(colours).take(lowest_ranks)
    return np.moveaxis(matched.reshape(count, channels, height, width), 1, -1)


def _in_chunks(make: Callable[[slice], np.ndarray], count: int, *row_shape: int) -> np.ndarray:
    whole, step = np.empty((count, *row_shape), np.float32), max(_VALUES_AT_ONCE // int(np.prod(row_shape)), 1)
    for start in range(0, count, step):
        whole[start : start + step] = make(slice(start, start + step))
    return whole
