"""Makes examples that the model has never seen, each from a few training examples of one class."""

from __future__ import annotations

import numpy as np
import tensorflow as tf

from pgdl_measures.sampling import same_class_partners

_PIECES = 3
_PATCH_SIZE = 1 / 8  # the correlation length of a patchwork's pattern, in sides of the image
_SEAM_SHARPNESS = 4
_SHIFT = 1 / 32  # in sides of the image, and at least a pixel
_KNOTS = 16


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
    # As differences, so that a flat background stays exactly flat.
    joined = images + tf.add_n(
        [
            share[..., None] * (tf.gather(images, same_class_partners(rng, labels)) - images)
            for share in tf.unstack(patch_shares(rng, *images.shape[:3]), axis=-1)[1:]
        ]
    )
    return match_histograms(joined, tf.gather(joined, same_class_partners(rng, labels)))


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
    fields = _smoother(height) @ rng.standard_normal((count, _PIECES, _KNOTS, _KNOTS)) @ _smoother(width).T
    fields -= fields.mean(axis=(2, 3), keepdims=True)
    fields *= _SEAM_SHARPNESS / fields.std(axis=(1, 2, 3), keepdims=True)
    return tf.nn.softmax(fields.transpose(0, 2, 3, 1).astype(np.float32))


def _smoother(side: int) -> np.ndarray:
    """[side, knots]: Gaussian weights."""
    offsets = (np.arange(side)[:, None] + 0.5) / side - (np.arange(_KNOTS) + 0.5) / _KNOTS
    weights = np.exp(-0.5 * (offsets / _PATCH_SIZE) ** 2)
    return weights / weights.sum(axis=1, keepdims=True)


def match_histograms(images: tf.Tensor, palettes: tf.Tensor) -> tf.Tensor:
    """Gives each pixel the value of the same rank in the palette, channel by channel. Equal pixels stay equal."""
    count, height, width, channels = images.shape
    pixels, colours = (tf.reshape(tf.transpose(x, [0, 3, 1, 2]), [-1, height * width]) for x in (images, palettes))
    matched = tf.gather(tf.sort(colours), tf.searchsorted(tf.sort(pixels), pixels), batch_dims=1)
    return tf.transpose(tf.reshape(matched, [count, channels, height, width]), [0, 2, 3, 1])
