"""Runs a Keras model with other weights than its own, such as altered copies of its `Affine` maps."""

from __future__ import annotations

import contextlib
import functools
from typing import Any, Callable, Iterator, Sequence

import numpy as np
import tensorflow as tf

from pgdl_measures.network import batched, logits_of
from pgdl_measures.networks import folding
from pgdl_measures.networks.base import Affine, Unsupported
from pgdl_measures.networks.keras.folding import is_learnt
from pgdl_measures.networks.keras.graph import Step
from pgdl_measures.networks.keras.layer_kinds import kind_of
from pgdl_measures.networks.keras.plain import Plain
from pgdl_measures.networks.keras.recording import OwnCode, calling
from pgdl_measures.networks.keras.tracing import OfModel
from pgdl_measures.networks.keras.weights import has_lora
from pgdl_measures.networks.layers import Layer


@contextlib.contextmanager
def holding(variables: Sequence[Any], arrays: Sequence[np.ndarray] = ()) -> Iterator[None]:
    """Keras 2 cannot call a layer with other weights than its own, so they are overwritten, and put back."""
    trained = [(own, own.numpy()) for own in variables if hasattr(own, "assign")]  # a lookup table has none
    try:
        for variable, array in zip(variables, arrays):
            variable.assign(array)
        yield
    finally:
        for variable, array in trained:
            variable.assign(array)


def plain_logits_with(plain: Plain, maps: Sequence[Affine], inputs: Any) -> np.ndarray:
    arrays = {}
    for linear, norm, kernels, biases, *_ in maps:
        kernel = kernels[0] if linear is None else linear.kernels[0].in_own_shape(kernels[0])
        arrays[id(linear.uses[0] if linear else norm[0][0].step)] = [kernel, *(biases or [np.zeros(kernel.shape[-1])])]
    weights = [np.float32(array) for step in plain.plain_steps for array in arrays.get(id(step.layer), step.weights)]
    return batched(OfModel(logits_of, plain.with_weights(weights)), inputs)(inputs).numpy()


class Overwriting:
    """It writes into the model's own variables, and has a trace of its own that reads them as they change."""

    def __init__(self, model: Any, maps: Sequence[Affine], replacements: Sequence[Any]) -> None:
        """`replacements` are for `calling`. Quantized kernels and scalings get variables of floats beside the model."""
        self._model, self._replacements = model, replacements
        self._predict: Any = None
        kernels = [kernel for affine in maps if affine.layer for kernel in affine.layer.kernels if kernel.is_quantized]
        self._in_floats = {id(own.owner): (own.owner, tf.Variable(own.in_own_shape(own.matrix()))) for own in kernels}
        self._scalings = {id(layer): (layer, tf.Variable(pair)) for layer, pair in _scalings(maps)}

    def __call__(self, maps: Sequence[Affine], inputs: Any) -> np.ndarray:
        for linear, _, kernels, biases, *_ in (affine for affine in maps if affine.layer is not None):
            for kernel, matrix in zip(linear.kernels, kernels):
                _fill(self._in_floats.get(id(kernel.owner), (None, kernel.variable))[1], kernel.in_own_shape(matrix))
                if has_lora(kernel.owner):
                    _fill(kernel.owner.lora_kernel_b, 0)
            for variable, bias in zip(linear.biases, biases):
                _fill(variable, bias.reshape(tuple(variable.shape)))
        for layer, pair in _scalings(maps):
            self._scalings[id(layer)][1].assign(pair)
        if self._predict is None:
            others = [(layer, functools.partial(_in_floats, layer, own)) for layer, own in self._in_floats.values()]
            others += [(layer, functools.partial(_scaled, pair)) for layer, pair in self._scalings.values()]
            with calling(others), calling(self._replacements):
                self._predict = batched(lambda batch: logits_of(self._model, batch), inputs, batch_size=32)
        return self._predict(inputs).numpy()


def giving_ones(calls: Sequence[Step], layers: Sequence[Layer]) -> list[tuple[Any, Callable[..., Any]]]:
    """Replacements for the last step of the preprocessing or, if that is the model's own code, for its readers."""
    has_weights, pads = [is_learnt(own.layer) for own in calls], ["Padding" in kind_of(own.layer) for own in calls]
    position = folding.end_of_preprocessing(layers, has_weights, pads)
    if position and not isinstance(calls[position - 1].layer, OwnCode):
        return [(calls[position - 1].layer, lambda call, *args, **kwargs: tf.ones_like(call(*args, **kwargs)))]
    readers = [step.layer for step in calls if position and position in step.sources]
    if any(isinstance(own, OwnCode) or "Add" in kind_of(own) for own in readers):
        raise Unsupported("this measure starts after the model's preprocessing. Give that a layer of its own")
    return [(own, lambda call, x, *args, **kwargs: call(tf.ones_like(x), *args, **kwargs)) for own in readers]


def _scalings(maps: Sequence[Affine]) -> list[tuple[Any, np.ndarray]]:
    found = (own for affine in maps for own in folding.scalings_for(affine, bool(affine.layer and affine.layer.biases)))
    return [(layer, np.array(np.broadcast_arrays(scale, shift), np.float32)) for layer, scale, shift in found]


def _scaled(pair: tf.Variable, _: Any, *args: Any, **kwargs: Any) -> tf.Tensor:
    x = next(own for own in tf.nest.flatten([args, kwargs]) if tf.is_tensor(own) and own.shape[:1].as_list() == [None])
    return x * tf.cast(pair[0], x.dtype) + tf.cast(pair[1], x.dtype)


def _in_floats(layer: Any, kernel: tf.Variable, _: Any, inputs: tf.Tensor, **__: Any) -> tf.Tensor:
    outputs = tf.einsum(getattr(layer, "equation", "...i,io->...o"), tf.cast(inputs, tf.float32), kernel)
    outputs = outputs if layer.bias is None else outputs + layer.bias
    return outputs if layer.activation is None else layer.activation(outputs)


def _fill(variable: Any, values: Any) -> None:
    variable.assign(tf.cast(values + np.zeros(tuple(variable.shape), np.float32), variable.dtype))
