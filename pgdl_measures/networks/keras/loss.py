"""The `Loss` of a Keras model, in its trainable variables."""

from __future__ import annotations

import functools
from typing import Any, Callable, Sequence

import numpy as np
import tensorflow as tf

from pgdl_measures.network import logits_of
from pgdl_measures.networks.base import FAR_BELOW, Loss, require_trainable
from pgdl_measures.networks.keras.device import alone_in_float32
from pgdl_measures.networks.keras.layer_kinds import with_all_layers_in
from pgdl_measures.networks.keras.other_weights import holding
from pgdl_measures.networks.keras.passes import reached, with_known_gradients
from pgdl_measures.networks.keras.tracing import trace_in_pieces


class KerasLoss(Loss):
    def __init__(self, model: Any, running: Any, for_model: Callable[[Any], Any], normalise_logits: bool) -> None:
        """`running` is the model, or what stands in for it."""
        self._variables, self._running, self._for_model = model.trainable_weights, running, for_model
        self._normalise_logits, self._trained = normalise_logits, [own.numpy() for own in self._variables]
        self._traces: dict[Any, Any] = {}
        layers = with_all_layers_in(model)
        is_coarse = any("16" in str(getattr(own, "compute_dtype", "")) for own in layers)
        require_trainable(self._variables, is_coarse or any(getattr(own, "quantization_mode", None) for own in layers))
        self.weights = np.concatenate([np.ravel(own) for own in self._trained])

    def with_gradient(self, inputs: Any, labels: np.ndarray, weights: np.ndarray) -> tuple[float, np.ndarray]:
        parts = np.split(weights, np.cumsum([own.size for own in self._trained]))
        arrays = [part.reshape(own.shape).astype(own.dtype) for own, part in zip(self._trained, parts)]
        with alone_in_float32(), holding(self._variables, arrays):
            loss, gradient = self._mean(self._with_gradient, inputs, labels)
        return float(loss), gradient

    def hessian(self, inputs: Any, labels: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        dtype = self.weights.dtype
        return lambda vector: self._mean(self._hessian_product, inputs, labels, tf.constant(vector.astype(dtype)))[0]

    @alone_in_float32()
    def _mean(self, of_a_piece: Callable[..., Any], inputs: Any, labels: np.ndarray, *rest: tf.Tensor) -> list[Any]:
        inputs = self._for_model(inputs)
        if of_a_piece.__name__ not in self._traces:
            rows = [tf.TensorSpec([None, *inputs.shape[1:]], inputs.dtype), tf.TensorSpec([None], tf.int64)]
            with with_known_gradients():
                traced = trace_in_pieces(of_a_piece, [*rows, *map(tf.TensorSpec.from_tensor, rest)])
            self._traces[of_a_piece.__name__] = traced
        graph, size = self._traces[of_a_piece.__name__]
        sums = (
            graph(tf.convert_to_tensor(inputs[at : at + size]), tf.constant(labels[at : at + size], tf.int64), *rest)
            for at in range(0, len(labels), size)
        )
        totals = functools.reduce(lambda so_far, more: tf.nest.map_structure(tf.add, so_far, more), sums)
        return [own.numpy() / len(labels) for own in totals]

    def _with_gradient(self, batch: tf.Tensor, labels: tf.Tensor) -> list[tf.Tensor]:
        with tf.GradientTape() as tape:
            logits = logits_of(self._running, batch)
            if self._normalise_logits:
                logits = tf.math.l2_normalize(logits - tf.reduce_mean(logits, 1, keepdims=True), 1, 1e-20)
            is_true = tf.one_hot(labels, logits.shape[-1])
            rivals = tf.reduce_logsumexp(logits * (1 - is_true) + FAR_BELOW * is_true, 1)
            loss = tf.reduce_sum(tf.nn.softplus(rivals - tf.reduce_sum(logits * is_true, 1)))
        return [loss, self._joined(tape.gradient(loss, self._variables))]

    def _hessian_product(self, batch: tf.Tensor, labels: tf.Tensor, vector: tf.Tensor) -> list[tf.Tensor]:
        with tf.GradientTape() as tape:
            gradient = self._with_gradient(batch, labels)[1]
        return [self._joined(tape.gradient(gradient, self._variables, vector))]

    def _joined(self, gradients: Sequence[Any]) -> tf.Tensor:
        """A weight that the loss does not depend on has a gradient of 0."""
        reached([next((own for own in gradients if own is not None), None)])
        parts = (tf.zeros(array.shape) if own is None else own for own, array in zip(gradients, self._trained))
        return tf.concat([tf.cast(tf.reshape(own, [-1]), self.weights.dtype) for own in parts], 0)
