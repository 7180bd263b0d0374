"""The competition's runner-up (Aithal and Kashyap, "Robustness to Augmentations as a Generalization Metric", 2020).

The entry returns minus this sum, which runs backwards.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow as tf
from scipy.special import softmax

from pgdl_measures import opened
from pgdl_measures.data.examples import IMAGES, TrainingSet
from pgdl_measures.data.rows import Rows
from pgdl_measures.networks.base import require_images
from pgdl_measures.networks.keras.device import alone_in_float32
from pgdl_measures.sampling import per_task, require, stored

_SATURATION_BATCH = 64  # the entry draws one factor per batch


def complexity(
    model: Any,
    dataset: Any,
    examples: int = 12_864,
    flip: float = 6,
    saturation: float = 1,
    crop: float = 2,
    sobel: float = 3,
    brightness: float = 1,
    flip_and_saturation: float = 12,
    erase: float = 2,
    seed: int = 0,
) -> float:
    """Each augmentation's setting is its penalty for a change of class."""
    network, training = opened(model, dataset)
    require_images(network, training, "augmentation")
    images, *views = _views(training, examples, seed)
    before, total = softmax(network.logits(images), axis=1), 0.0
    for view, penalty in zip(views, (flip, saturation, crop, sobel, brightness, flip_and_saturation, erase)):
        after = softmax(network.logits(view), axis=1)
        holds = before.argmax(1) == after.argmax(1)
        total += np.where(holds, np.abs(before.max(1) - after.max(1)), penalty).sum(dtype=np.float64)
    return float(total)


@per_task
@alone_in_float32()  # Sobel's filter is a convolution
def _views(training: TrainingSet, examples: int, seed: int) -> list[Any]:
    """The images and their seven views: tensors, or stand-ins that make them anew if they are too large to keep."""
    require(examples >= 1, "the number of examples must be 1 or more")
    require(training.kind == IMAGES, f"augmentation needs images, and the inputs are {training.kind}")
    source, indices = training.first_or_drawn(examples, seed)
    shape, images = training.shape, stored(source, np.sort(indices))[0]
    rng = np.random.RandomState(seed)
    # Grey has no saturation to scale, by way of RGB or not.
    first, second = (rng.uniform(0.6, 1.6, -(-len(images) // _SATURATION_BATCH) * (shape[2] >= 3)) for _ in range(2))
    boxes = np.array([_box(rng, shape[:2]) for _ in range(len(images))])
    views = [
        lambda rows: images[rows][:, :, ::-1],
        lambda rows: _saturate(images[rows], rows, first),
        lambda rows: tf.image.resize_with_pad(tf.image.central_crop(images[rows], 0.9), *shape[:2]),
        lambda rows: tf.image.sobel_edges(tf.constant(images[rows]))[..., 1].numpy() / 4 + 0.5,
        lambda rows: images[rows] + 0.5,
        lambda rows: _saturate(images[rows][:, :, ::-1], rows, second),
        lambda rows: _erase(images[rows], boxes[rows]),
    ]
    return training.kept(images, *(Rows(len(images), shape, view) for view in views))


def _saturate(images: np.ndarray, rows: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """Channels beyond the third stay as they are."""
    for batch in np.unique(rows // _SATURATION_BATCH) if len(factors) else ():
        members = rows // _SATURATION_BATCH == batch
        images[members, ..., :3] = tf.image.adjust_saturation(images[members, ..., :3], factors[batch])
    return images


def _box(rng: np.random.RandomState, sides: tuple[int, ...]) -> tuple[int, int, int, int]:
    least = int(np.round(np.sqrt(0.006 * sides[0] * sides[1])))
    height, width = (rng.randint(min(least, side - 1), side) for side in sides)
    return rng.randint(sides[0] - height), rng.randint(sides[1] - width), height, width


def _erase(images: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    for image, (top, left, height, width) in zip(images, boxes):
        image[top : top + height, left : left + width] = 0
    return images
