"""A control: the error on the training set. A measure that does no better has only found the underfitted models."""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow as tf

from pgdl_measures import rows
from pgdl_measures.network import OfModel, batched, logits_of
from pgdl_measures.sampling import chunks_at, example_shape, gather, per_task, sample_indices


def complexity(model: tf.keras.Model, dataset: tf.data.Dataset, examples: int = 100_000, seed: int = 0) -> float:
    indices, held = _examples(dataset, examples, seed)
    predict = batched(OfModel(_labels, model), np.empty((0, *example_shape(dataset)), np.float32))
    chunks = held or ((np.float32(inputs), labels) for _, inputs, labels in chunks_at(dataset, indices))
    return float(sum(np.sum(predict(inputs).numpy() != labels) for inputs, labels in chunks) / len(indices))


def _labels(model: tf.keras.Model, inputs: tf.Tensor) -> tf.Tensor:
    return tf.argmax(logits_of(model, inputs), 1)


@per_task
def _examples(dataset: tf.data.Dataset, count: int, seed: int) -> tuple[np.ndarray, list[tuple[Any, np.ndarray]]]:
    """Their indices, and the examples themselves unless they are so many that each model must read them again."""
    indices = sample_indices(dataset, count, seed)
    if len(indices) * rows.row_bytes(example_shape(dataset)) > rows.KEPT_BYTES:
        return indices, []
    inputs, labels = gather(dataset, indices)
    return indices, [(rows.kept(inputs)[0], labels)]
