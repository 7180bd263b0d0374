"""A model of common layers as bare TensorFlow ops, with its weights apart, so that one trace serves many models."""

from __future__ import annotations

from typing import Any, Callable, NamedTuple, Sequence

import numpy as np
import tensorflow as tf

from pgdl_measures.networks.keras.faithful import is_faithful
from pgdl_measures.networks.keras.folding import foldable_norms, folded, scale_and_shift
from pgdl_measures.networks.keras.graph import Slot, Step, steps
from pgdl_measures.networks.keras.layer_kinds import is_keras_own, kind_of

_HARMLESS_MODULES = ("builtins", "pgdl_ingestion.")


class Operation(NamedTuple):
    """Equal for two layers that compute alike, whatever their names, weights and rates of dropout."""

    function: Callable[..., tf.Tensor]  # of the inputs, the weights and the options
    options: tuple[Any, ...] = ()
    activation: Any = None


class PlainStep(NamedTuple):
    layer: Any
    sources: tuple[int, ...]
    operation: Operation
    weights: Sequence[Any]

    def run(self, values: Sequence[tf.Tensor]) -> tf.Tensor:
        function, options, activation = self.operation
        output = function(*(values[source] for source in self.sources), *self.weights, *options)
        return activation(output) if activation else output


class Plain:
    """Stands in for the model in `logits_of`, `activations` and their like."""

    def __init__(self, plain_steps: list[PlainStep]) -> None:
        self.plain_steps = plain_steps

    def __call__(self, inputs: tf.Tensor, training: bool = False) -> tf.Tensor:
        values = [tf.cast(inputs, tf.float32)]
        for step in self.plain_steps:
            values.append(step.run(values))
        return values[-1]

    @property
    def architecture(self) -> tuple[Any, ...]:
        return tuple(
            (kind_of(step.layer), step.sources, step.operation, tuple(weight.shape for weight in step.weights))
            for step in self.plain_steps
        )

    @property
    def weights(self) -> list[Any]:
        return [weight for step in self.plain_steps for weight in step.weights]

    def with_weights(self, weights: Sequence[Any]) -> Plain:
        remaining = iter(weights)
        return Plain([step._replace(weights=[next(remaining) for _ in step.weights]) for step in self.plain_steps])


def as_plain(model: Any, fold: bool, input_shape: Sequence[int]) -> Plain | None:
    """None unless every layer is known. With `fold`, a batch norm moves into the layer that it follows."""
    if isinstance(model, Plain):
        return model
    try:
        calls = steps(model)
    except ValueError:  # the model may still run as it is
        return None
    return plain_from(model, calls, fold, lambda: input_shape)


def plain_from(model: Any, calls: Sequence[Step], fold: bool, input_shape: Callable[[], Sequence[int]]) -> Plain | None:
    """Also None if it would not compute what the model does."""
    found = [_plain_step(step) for step in calls] if _is_unaltered(model) else []
    known = [step for step in found if step is not None]
    if not known or len(known) < len(found):
        return None
    by_layer, whole = Plain(known), Plain(list(known))
    for norm, before in foldable_norms(calls).items():
        whole.plain_steps[before] = known[before]._replace(weights=folded(*known[before].weights, *known[norm].weights))
        whole.plain_steps[norm] = known[norm]._replace(operation=Operation(tf.identity), weights=[])
    if not is_faithful(model, calls, by_layer, whole, tuple(input_shape())):
        return None
    return whole if fold else by_layer


def _is_unaltered(layer: Any) -> bool:
    """Keras's own class in float32. Any method of a subclass could change what it computes, except the harness's."""
    return (
        all(is_keras_own(kind) or kind.__module__.startswith(_HARMLESS_MODULES) for kind in type(layer).__mro__)
        and is_keras_own(layer.call)
        and getattr(layer, "built", False)  # Keras 3's bare operations are not layers
        and not getattr(layer, "quantization_mode", None)
        and getattr(layer, "compute_dtype", layer.dtype) == layer.dtype == "float32"
    )


def _plain_step(step: Step) -> PlainStep | None:
    layer, (args, kwargs) = step.layer, step.arguments
    if not (
        kind_of(layer) in _READERS
        and _is_unaltered(layer)
        and all(isinstance(item, Slot) or not item for item in tf.nest.flatten([args, kwargs]))
        and getattr(layer, "data_format", "channels_last") == "channels_last"
    ):
        return None
    activation = getattr(layer, "activation", None)
    found = _READERS[kind_of(layer)](layer)
    if found is None or not (activation is None or (hasattr(activation, "__name__") and is_keras_own(activation))):
        return None
    function, weights, *options = found
    return PlainStep(layer, step.sources, Operation(function, tuple(options), activation), weights)


def convolve(x: tf.Tensor, kernel: tf.Tensor, bias: tf.Tensor, strides: Any, padding: str) -> tf.Tensor:
    return tf.nn.bias_add(tf.nn.conv2d(x, kernel, strides, padding), bias)


def _dense(x: tf.Tensor, kernel: tf.Tensor, bias: tf.Tensor) -> tf.Tensor:
    return tf.nn.bias_add(tf.matmul(x, kernel) if len(x.shape) == 2 else tf.tensordot(x, kernel, 1), bias)


def _scale(x: tf.Tensor, scale: tf.Tensor, shift: tf.Tensor) -> tf.Tensor:
    return tf.nn.bias_add(x * scale, shift)


def _flatten(x: tf.Tensor) -> tf.Tensor:
    return tf.reshape(x, [-1, x.shape[1:].num_elements()])


def _add(*terms: tf.Tensor) -> tf.Tensor:
    return sum(terms[1:], terms[0])


def _kernel_and_bias(layer: Any) -> list[np.ndarray]:
    kernel = layer.kernel.numpy()
    return [kernel, layer.bias.numpy() if layer.use_bias else np.zeros(kernel.shape[-1], np.float32)]


def _read_convolution(layer: Any) -> Any:
    if getattr(layer, "groups", 1) > 1 or max(layer.dilation_rate) > 1:
        return None
    return convolve, _kernel_and_bias(layer), tuple(layer.strides), layer.padding.upper()


def _read_batch_norm(layer: Any) -> Any:
    if list(tf.nest.flatten(layer.axis)) not in ([-1], [layer.input_spec.ndim - 1]) or getattr(
        layer, "virtual_batch_size", None
    ):
        return None
    return _scale, [np.float32(array).ravel() for array in scale_and_shift(layer)]


def _read_pool(pool: Callable[..., tf.Tensor]) -> Callable[[Any], Any]:
    return lambda layer: (pool, [], tuple(layer.pool_size), tuple(layer.strides), layer.padding.upper())


def _read_relu(layer: Any) -> Any:
    return (tf.nn.relu, []) if layer.max_value is None and not (layer.negative_slope or layer.threshold) else None


# Each gives the function, its weights and then its options, or None for a layer that it does not cover.
_READERS: dict[str, Callable[[Any], Any]] = {
    "Conv2D": _read_convolution,
    "Dense": lambda layer: (_dense, _kernel_and_bias(layer)),
    "BatchNormalization": _read_batch_norm,
    "MaxPooling2D": _read_pool(tf.nn.max_pool2d),
    "AveragePooling2D": _read_pool(tf.nn.avg_pool2d),
    "GlobalAveragePooling2D": lambda layer: (tf.reduce_mean, [], (1, 2), getattr(layer, "keepdims", False)),
    "ZeroPadding2D": lambda layer: (tf.pad, [], ((0, 0), *map(tuple, layer.padding), (0, 0))),
    "Flatten": lambda layer: (_flatten, []),
    "Add": lambda layer: (_add, []),
    "ReLU": _read_relu,
    "Activation": lambda layer: (tf.identity, []),
    "Dropout": lambda layer: (tf.identity, []),
}
