"""Layers that a config may name beside Keras's own, for what PyTorch models do. Their lists leave out the batch."""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow as tf


class Padding(tf.keras.layers.Layer):
    """On any axis, with zeros or with the `edge`, `reflect` or `wrap` of numpy.pad."""

    def __init__(self, padding: list[list[int]], mode: str = "zeros", **arguments: Any) -> None:
        super().__init__(**arguments)
        self.padding, self.mode = tuple(map(tuple, padding)), mode

    def call(self, x: tf.Tensor) -> tf.Tensor:
        if self.mode == "zeros":
            return tf.pad(x, [[0, 0], *map(list, self.padding)])
        for axis, (before, after) in enumerate(self.padding, 1):
            places = np.pad(np.arange(x.shape[axis]), (before, after), self.mode).tolist()  # type: ignore[call-overload]
            start, end = (
                [_along(x, axis, i, i + 1) for i in part] for part in (places[:before], places[len(places) - after :])
            )
            x = tf.concat([*start, x, *end], axis) if before or after else x
        return x


class Slice(tf.keras.layers.Layer):
    def __init__(self, slices: list[list[int]], **arguments: Any) -> None:
        super().__init__(**arguments)
        self.slices = tuple(map(tuple, slices))

    def call(self, x: tf.Tensor) -> tf.Tensor:
        return x[(slice(None), *(slice(*bounds) for bounds in self.slices))]


class AdaptivePooling(tf.keras.layers.Layer):
    """PyTorch's, whose windows may overlap and differ in size."""

    def __init__(self, output_size: list[int], mode: str = "average", **arguments: Any) -> None:
        super().__init__(**arguments)
        self.output_size, self.mode = tuple(output_size), mode

    def call(self, x: tf.Tensor) -> tf.Tensor:
        reduce = tf.reduce_max if self.mode == "max" else tf.reduce_mean
        for axis, count in enumerate(self.output_size, 1):
            side = x.shape[axis]
            windows = [_along(x, axis, i * side // count, -(-(i + 1) * side // count)) for i in range(count)]
            x = tf.stack([reduce(window, axis) for window in windows], axis)
        return x


class Elementwise(tf.keras.layers.Layer):
    """Adds a weight of this shape, or multiplies by it. The weight is stored flat, since it is no kernel."""

    def __init__(self, operation: str, shape: list[int], **arguments: Any) -> None:
        super().__init__(**arguments)
        self.operation, self.shape = operation, tuple(shape)

    def build(self, input_shape: Any) -> None:
        self.weight = self.add_weight(name="weight", shape=(int(np.prod(self.shape)),), initializer="zeros")

    def call(self, x: tf.Tensor) -> tf.Tensor:
        weight = tf.reshape(self.weight, self.shape)
        return x + weight if self.operation == "add" else x * weight


def _along(x: tf.Tensor, axis: int, start: int, end: int) -> tf.Tensor:
    return x[(*[slice(None)] * axis, slice(start, end))]


MORE_LAYERS = {kind.__name__: kind for kind in (Padding, Slice, AdaptivePooling, Elementwise)}


def hard_sigmoid_6(x: tf.Tensor) -> tf.Tensor:
    """Of slope 1/6, where Keras 2's has 1/5."""
    return tf.nn.relu6(x + 3) / 6


def hard_swish(x: tf.Tensor) -> tf.Tensor:
    return x * hard_sigmoid_6(x)


def gelu_tanh(x: tf.Tensor) -> tf.Tensor:
    return x * (1 + tf.tanh(0.7978845608028654 * (x + 0.044715 * x**3))) / 2


MORE_ACTIVATIONS = {function.__name__: function for function in (hard_sigmoid_6, hard_swish, gelu_tanh)}
