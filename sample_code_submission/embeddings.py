"""For a model of token ids. An id between two others means nothing, so their embeddings are mixed.

A sample is [tokens, mask * (embedding, 1)], and the model gets a mixture divided by its last entry. So where both
examples have a token, their embeddings are mixed. Where the other has only padding, a token stays whole.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow as tf
from correlation import require
from predictions import layers_in, without_tf32
from training_data import RowsAt, TrainingData


def embeddings_in(model: Any) -> list[Any]:
    return [layer for layer in layers_in(model) if hasattr(layer, "mask_zero")]


class EmbeddedTokens(TrainingData):
    def __init__(self, model: tf.keras.Model, dataset: tf.data.Dataset) -> None:
        super().__init__(dataset)
        self._model, self._layer = model, embeddings_in(model)[0]
        ((ids, _),) = dataset.take(8).batch(8)
        try:
            with without_tf32():
                expected, found = model(ids, training=False), self.run_model(self._embed(ids))
            is_same = np.allclose(found, expected, rtol=0, atol=1e-3 * np.abs(expected).max())
        except (TypeError, ValueError, tf.errors.InvalidArgumentError):
            is_same = False
        require(is_same, "the measure mixes embeddings, and the model's inputs are not the ids of just one Embedding")

    def load(self, indices: np.ndarray) -> RowsAt:
        ids_at = super().load(indices)
        return lambda rows: self._embed(ids_at(rows))

    def points(self, samples: tf.Tensor) -> tf.Tensor:
        return tf.math.divide_no_nan(samples[..., :-1], samples[..., -1:])

    def run_model(self, samples: tf.Tensor, training: bool = False) -> tf.Tensor:
        """The model still gets ids, from which it tells padding: 0 there, and 1 for every token."""
        is_token = samples[..., -1:] > 0
        embedded = tf.where(is_token, self.points(samples), self._layer.embeddings[0])
        vars(self._layer)["call"] = lambda ids: embedded
        try:
            return self._model(tf.cast(is_token[..., 0], tf.float32), training=training)
        finally:
            del vars(self._layer)["call"]

    def _embed(self, ids: tf.Tensor) -> tf.Tensor:
        mask = tf.cast(tf.not_equal(ids, 0) | (not self._layer.mask_zero), tf.float32)[..., None]
        return tf.concat([tf.gather(self._layer.embeddings, tf.cast(ids, tf.int64)) * mask, mask], -1)
