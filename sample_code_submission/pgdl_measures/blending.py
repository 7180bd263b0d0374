"""The blends as tensors, under the names that version 0.1 offered to submissions."""

from __future__ import annotations

import numpy as np
import tensorflow as tf

from pgdl_measures import blends
from pgdl_measures.examples import IMAGES, kind_of_shape


def are_images(inputs: np.ndarray) -> bool:
    return kind_of_shape(tuple(inputs.shape[1:])) == IMAGES


def overlay(rng: np.random.RandomState, examples: tf.Tensor, labels: np.ndarray) -> tf.Tensor:
    return tf.constant(
        (blends.overlay if are_images(examples) else blends.midpoints)(rng, np.asarray(examples), labels)
    )


def patchwork(rng: np.random.RandomState, images: tf.Tensor, labels: np.ndarray) -> tf.Tensor:
    return tf.constant(blends.patchwork(rng, np.asarray(images), labels))


def shift(rng: np.random.RandomState, images: tf.Tensor) -> tf.Tensor:
    return tf.constant(blends.shift(rng, np.asarray(images)))


def patch_shares(rng: np.random.RandomState, count: int, height: int, width: int) -> tf.Tensor:
    return tf.constant(blends.patch_shares(rng, count, height, width))


def match_histograms(images: tf.Tensor, palettes: tf.Tensor) -> tf.Tensor:
    return tf.ensure_shape(tf.numpy_function(blends.match_histograms, [images, palettes], tf.float32), images.shape)
