"""The margin at same-class midpoints, in the first layer's space (Natekar and Sharma, arXiv 2012.02775)."""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow as tf

from pgdl_measures.first_layer import first_layer_margin
from pgdl_measures.rows import Rows, kept
from pgdl_measures.sampling import per_task, require, same_class_partners, stored, training_labels


def complexity(
    model: tf.keras.Model, dataset: tf.data.Dataset, midpoints: int = 500, trim: float = 0.05, seed: int = 0
) -> float:
    return -first_layer_margin(model, *_midpoints(dataset, midpoints, seed), trim)


@per_task
def _midpoints(dataset: tf.data.Dataset, count: int, seed: int) -> tuple[Any, np.ndarray]:
    rng = np.random.RandomState(seed)
    partners = same_class_partners(rng, training_labels(dataset))
    paired = np.flatnonzero(partners != np.arange(len(partners)))
    require(len(paired) and count >= 1, "mixup_margin needs two examples of one class, and 1 or more midpoints")
    chosen = rng.permutation(paired)[:count]
    ends, labels = stored(dataset, np.concatenate([chosen, partners[chosen]]))
    (midpoints,) = kept(Rows(len(chosen), ends.shape[1:], lambda rows: (ends[rows] + ends[len(chosen) + rows]) / 2))
    return midpoints, labels[: len(chosen)]
