"""Random smooth warps of images of any size."""

from __future__ import annotations

import numpy as np
import tensorflow as tf

# At strength 1. Each image gets each part, with a random sign.
_ROTATION = np.radians(25)
_LOG_ZOOM = 0.5
_LOG_ASPECT = 0.25
_RIPPLE = 1 / 8  # the standard deviation of a smooth random field, in sides of the image
_WAVES = 4


def warp(rng: np.random.RandomState, images: tf.Tensor, strength: float) -> tf.Tensor:
    count, height, width, _ = images.shape
    signs = rng.choice([-1, 1], (3, count, 1, 1))
    angle, zoom, aspect = signs * strength * np.array([_ROTATION, _LOG_ZOOM, _LOG_ASPECT])[:, None, None, None]
    y, x = np.arange(height)[:, None] - (height - 1) / 2, np.arange(width) - (width - 1) / 2
    ripples = strength * _RIPPLE * _waves(height).T @ rng.standard_normal((2, count, _WAVES, _WAVES)) @ _waves(width)
    rows = np.exp(zoom + aspect) * np.cos(angle) * y - np.sin(angle) * x + height * ripples[0]
    columns = np.sin(angle) * y + np.exp(zoom - aspect) * np.cos(angle) * x + width * ripples[1]
    return resample(images, rows + (height - 1) / 2, columns + (width - 1) / 2)


def _waves(side: int) -> np.ndarray:
    """[waves, side]: the slowest cosines, scaled so that a standard normal mix has variance 1 on average."""
    waves = np.cos(np.pi * np.arange(_WAVES)[:, None] * (np.arange(side) + 0.5) / side)
    return waves / np.sqrt(np.mean(waves**2) * _WAVES)


def resample(images: tf.Tensor, rows: np.ndarray, columns: np.ndarray) -> tf.Tensor:
    """Bilinear, at [images, height, width] positions, with the borders reflected."""
    count, height, width, channels = images.shape
    (top, down), (left, right) = _split(rows, height), _split(columns, width)
    pixels = tf.reshape(images, [-1, channels])
    corner = (np.arange(count)[:, None, None] * height + top) * width + left

    def along_row(start: tf.Tensor) -> tf.Tensor:
        first = tf.gather(pixels, start)
        return first + right * (tf.gather(pixels, start + 1) - first)

    upper = along_row(corner)
    return upper + down * (along_row(corner + width) - upper)


def _split(positions: np.ndarray, side: int) -> tuple[tf.Tensor, tf.Tensor]:
    """The pixel before each position, and the share of the pixel after it."""
    last = float(side - 1)
    inside = tf.maximum(last - tf.abs(last - tf.abs(tf.constant(positions.astype(np.float32)))), 0)
    before = tf.minimum(tf.floor(inside), last - 1)
    return tf.cast(before, tf.int64), (inside - before)[..., None]
