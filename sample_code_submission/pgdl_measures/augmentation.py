"""The competition's runner-up (Aithal and Kashyap, "Robustness to Augmentations as a Generalization Metric", 2020).

The entry returns minus this sum, which runs backwards.
"""

from __future__ import annotations

import numpy as np
import tensorflow as tf

from pgdl_measures.network import batched, logits_of
from pgdl_measures.sampling import first_examples, per_task, require

_SATURATION_BATCH = 64  # the entry draws one factor per batch


def complexity(
    model: tf.keras.Model,
    dataset: tf.data.Dataset,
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
    images, views = augmented_views(dataset, examples, seed)
    probabilities = batched(lambda batch: tf.nn.softmax(logits_of(model, batch)), images)
    before, total = probabilities(images).numpy(), 0.0
    for view, penalty in zip(views, (flip, saturation, crop, sobel, brightness, flip_and_saturation, erase)):
        after = probabilities(view).numpy()
        holds = before.argmax(1) == after.argmax(1)
        total += np.where(holds, np.abs(before.max(1) - after.max(1)), penalty).sum(dtype=np.float64)
    return float(total)


@per_task
def augmented_views(dataset: tf.data.Dataset, examples: int, seed: int) -> tuple[np.ndarray, list[np.ndarray]]:
    images, _ = first_examples(dataset, examples)
    require(
        images.ndim == 4 and min(images.shape[1:3]) > 1,
        f"augmentation needs images (height, width, channels), and the inputs have shape {images.shape[1:]}",
    )
    rng, mirrored = np.random.RandomState(seed), images[:, :, ::-1]
    cropped = tf.image.resize_with_pad(tf.image.central_crop(images, 0.9), *images.shape[1:3]).numpy()
    edges = tf.image.sobel_edges(tf.constant(images))[..., 1].numpy() / 4 + 0.5
    saturated, mirrored_and_saturated = _saturate(images, rng), _saturate(mirrored, rng)
    return images, [mirrored, saturated, cropped, edges, images + 0.5, mirrored_and_saturated, _erase(images, rng)]


def _saturate(images: np.ndarray, rng: np.random.RandomState) -> np.ndarray:
    """Grey has no saturation to scale, by way of RGB or not. Channels beyond the third stay as they are."""
    result = images.copy()
    if images.shape[-1] >= 3:
        for start in range(0, len(images), _SATURATION_BATCH):
            colours = result[start : start + _SATURATION_BATCH, ..., :3]
            colours[...] = tf.image.adjust_saturation(colours, rng.uniform(0.6, 1.6))
    return result


def _erase(images: np.ndarray, rng: np.random.RandomState) -> np.ndarray:
    result, sides = images.copy(), images.shape[1:3]
    least = int(np.round(np.sqrt(0.006 * sides[0] * sides[1])))
    for image in result:
        height, width = (rng.randint(min(least, side - 1), side) for side in sides)
        top, left = rng.randint(sides[0] - height), rng.randint(sides[1] - width)
        image[top : top + height, left : left + width] = 0
    return result
