"""Makes examples that the model has never seen, each from a few training examples of one class."""

from __future__ import annotations

from typing import Callable

import numpy as np
import tensorflow as tf

from pgdl_measures.sampling import same_class_partners

_PIECES = 3
_PATCH_SIZE = 1 / 8  # the correlation length of a patchwork's pattern, in sides of the image
_SEAM_SHARPNESS = 4
_SHIFT = 1 / 32  # in sides of the image, and at least a pixel
_KNOTS = 16
_VALUES_AT_ONCE = 2**24  # each step needs several copies of what it works on


def are_images(inputs: np.ndarray) -> bool:
    return inputs.ndim == 4 and min(inputs.shape[1:3]) > 1


def overlay(rng: np.random.RandomState, examples: tf.Tensor, labels: np.ndarray) -> tf.Tensor:
    """The midpoint of two examples. Images are shifted first, out of the place where the model remembers them."""
    first, second = examples, tf.gather(examples, same_class_partners(rng, labels))
    if are_images(examples):
        first, second = shift(rng, first), shift(rng, second)
    return (first + second) / 2


def patchwork(rng: np.random.RandomState, images: tf.Tensor, labels: np.ndarray) -> tf.Tensor:
    """Patches of several images, in another patchwork's colours: a model trained with crops still remembers those."""
    joined = _patched(rng, images, labels)
    return match_histograms(joined, tf.gather(joined, same_class_partners(rng, labels)))


def _patched(rng: np.random.RandomState, images: tf.Tensor, labels: np.ndarray) -> tf.Tensor:
    shares = patch_shares(rng, *images.shape[:3])
    partners = [same_class_partners(rng, labels) for _ in range(_PIECES - 1)]

    def patched(rows: slice) -> tf.Tensor:
        # As differences, so that a flat background stays exactly flat.
        own, pieces = images[rows], zip(tf.unstack(shares[rows], axis=-1)[1:], partners)
        return own + tf.add_n([share[..., None] * (tf.gather(images, other[rows]) - own) for share, other in pieces])

    return _in_chunks(patched, *images.shape)


def shift(rng: np.random.RandomState, images: tf.Tensor) -> tf.Tensor:
    """One step in one of the eight directions, with the borders reflected."""
    directions = np.delete(list(np.ndindex(3, 3)), 4, axis=0)[rng.randint(8, size=len(images))] - 1
    for axis in (1, 2):
        last = images.shape[axis] - 1
        positions = np.arange(last + 1) + max(round(_SHIFT * last), 1) * directions[:, axis - 1, None]
        images = tf.gather(images, last - abs(last - abs(positions)), axis=axis, batch_dims=1)
    return images


def patch_shares(rng: np.random.RandomState, count: int, height: int, width: int) -> tf.Tensor:
    """[count, height, width, pieces]: each piece takes the places where its own smooth random field is highest."""
    knots = rng.standard_normal((count, _PIECES, _KNOTS, _KNOTS))

    def shares(rows: slice) -> tf.Tensor:
        fields = _smoother(height) @ knots[rows] @ _smoother(width).T
        fields -= fields.mean(axis=(2, 3), keepdims=True)
        fields *= _SEAM_SHARPNESS / fields.std(axis=(1, 2, 3), keepdims=True)
        return tf.nn.softmax(fields.transpose(0, 2, 3, 1).astype(np.float32))

    return _in_chunks(shares, count, height, width, _PIECES)


def _smoother(side: int) -> np.ndarray:
    """[side, knots]: Gaussian weights."""
    offsets = (np.arange(side)[:, None] + 0.5) / side - (np.arange(_KNOTS) + 0.5) / _KNOTS
    weights = np.exp(-0.5 * (offsets / _PATCH_SIZE) ** 2)
    return weights / weights.sum(axis=1, keepdims=True)


def match_histograms(images: tf.Tensor, palettes: tf.Tensor) -> tf.Tensor:
    """Gives each pixel the value of the same rank in the palette, channel by channel. Equal pixels stay equal."""
    return _in_chunks(lambda rows: _matched(images[rows], palettes[rows]), *images.shape)


def _matched(images: tf.Tensor, palettes: tf.Tensor) -> tf.Tensor:
    count, height, width, channels = images.shape
    pixels, colours = (tf.reshape(tf.transpose(x, [0, 3, 1, 2]), [-1, height * width]) for x in (images, palettes))
    matched = tf.gather(tf.sort(colours), tf.searchsorted(tf.sort(pixels), pixels), batch_dims=1)
    return tf.transpose(tf.reshape(matched, [count, channels, height, width]), [0, 2, 3, 1])


def _in_chunks(make: Callable[[slice], tf.Tensor], count: int, *row_shape: int) -> tf.Tensor:
    step = max(_VALUES_AT_ONCE // int(np.prod(row_shape)), 1)
    return tf.concat([make(slice(start, start + step)) for start in range(0, count, step)], 0)
