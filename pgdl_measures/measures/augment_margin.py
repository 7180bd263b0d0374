"""The margin of augmented images, in the first layer's space (Natekar and Sharma, arXiv 2012.02775)."""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow as tf

from pgdl_measures import opened
from pgdl_measures.data.examples import TrainingSet
from pgdl_measures.data.rows import Rows
from pgdl_measures.measures.shared.first_layer import first_layer_margin
from pgdl_measures.networks.base import require_images
from pgdl_measures.sampling import per_task, stored

# The range of each draw, in the order of `augmented`'s arguments.
_RANGES = ((0, 1), (-0.05, 0.05), (0.6, 1.2), (-0.05, 0.05), (0.7, 1), (0, 1), (0.85, 0.99))


def complexity(model: Any, dataset: Any, examples: int = 500, trim: float = 0.05, seed: int = 0) -> float:
    network, training = opened(model, dataset)
    require_images(network, training, "augment_margin")
    return -first_layer_margin(network, *_augmented_examples(training, examples, seed), trim)


def augmented(
    image: np.ndarray,
    flip: float,
    hue: float,
    saturation: float,
    brightness: float,
    contrast: float,
    crop: float,
    side: float,
) -> np.ndarray:
    """`flip` and `crop` apply from 1/2 up. Only the first three channels of a colour image have a hue."""
    image = np.array(image[:, ::-1] if flip >= 0.5 else image)
    if image.shape[-1] >= 3:
        image[..., :3] = tf.image.adjust_saturation(tf.image.adjust_hue(image[..., :3], hue), saturation)
    mean = image.mean(axis=(0, 1))
    image = mean + contrast * (image - mean) + brightness
    return tf.image.resize(tf.image.central_crop(image, side), image.shape[:2]).numpy() if crop >= 0.5 else image


@per_task
def _augmented_examples(examples: TrainingSet, count: int, seed: int) -> tuple[Any, np.ndarray]:
    images, labels = stored(examples, examples.sample_indices(count, seed))
    low, high = np.transpose(_RANGES)
    draws = np.random.RandomState(seed).uniform(low, high, (len(labels), len(_RANGES)))

    def make(rows: np.ndarray) -> list[np.ndarray]:
        return [augmented(image, *own) for image, own in zip(images[rows], draws[rows].tolist())]

    return examples.kept(Rows(len(labels), examples.shape, make))[0], labels
