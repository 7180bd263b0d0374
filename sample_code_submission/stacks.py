"""Only for speed: a stack of common layers with its weights apart, so that one trace serves many models."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

import tensorflow as tf

_COMMON = "Conv2D|Dense|BatchNormalization|Activation|ReLU|Dropout|Flatten|(Global)?(Max|Average)Pooling2D"
_USUAL = {"dtype": "float32", "data_format": "channels_last", "groups": 1, "dilation_rate": (1, 1)}
_KERAS_OR_HARNESS = ("keras", "tf_keras", "tensorflow", "builtins", "pgdl_ingestion")


class Stack(NamedTuple):
    architecture: tuple[Any, ...]  # equal for two models that differ only in their weights
    layers: list[Any]
    weights: list[tf.Tensor]  # each linear layer's kernel and bias, with the batch norm that follows it folded in


def as_stack(model: Any) -> Stack | None:
    """None for any other model, which then runs by its own code."""
    if _kind(model) != "Sequential" or not all(re.fullmatch(_COMMON, _kind(layer)) for layer in model.layers):
        return None
    architecture, layers, weights, is_foldable = [], [], [], False
    for layer in model.layers:
        config, activation = {**layer.get_config(), "name": "", "rate": 0}, getattr(layer, "activation", None)
        if not layer.built or any(config.get(key, usual) != usual for key, usual in _USUAL.items()):
            return None
        if _kind(layer) != "BatchNormalization":
            architecture.append((_kind(layer), repr(config), activation))
            layers.append(layer)
            if layer.weights:
                weights += [layer.kernel, layer.bias if layer.use_bias else tf.zeros(layer.kernel.shape[-1])]
        elif is_foldable and layer.scale and layer.center and list(layer.axis) == [layer.input_spec.ndim - 1]:
            scale = layer.gamma * tf.math.rsqrt(layer.moving_variance + layer.epsilon)
            weights[-2:] = weights[-2] * scale, (weights[-1] - layer.moving_mean) * scale + layer.beta
        else:
            return None
        is_foldable = hasattr(layer, "kernel") and activation is tf.keras.activations.linear
    return Stack(tuple(architecture), layers, [tf.convert_to_tensor(own) for own in weights])


def run_stack(layers: list[Any], x: tf.Tensor, *weights: tf.Tensor) -> tf.Tensor:
    remaining = iter(weights)
    for layer in layers:
        if _kind(layer) == "Conv2D":
            x = tf.nn.conv2d(x, next(remaining), layer.strides, layer.padding.upper())
        elif _kind(layer) == "Dense":
            x = tf.matmul(x, next(remaining))
        x = layer.activation(tf.nn.bias_add(x, next(remaining))) if layer.weights else layer(x, training=False)
    return x


def _kind(thing: Any) -> str:
    """Its class in Keras. Empty for a user's subclass, which may compute anything."""
    packages = [kind.__module__.split(".")[0] for kind in type(thing).__mro__]
    is_plain = set(packages) <= set(_KERAS_OR_HARNESS)
    return type(thing).__mro__[packages.count("pgdl_ingestion")].__name__ if is_plain else ""
