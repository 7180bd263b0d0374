"""The same gradients from quicker kernels, for a function that makes many backward passes after one forward pass."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from pgdl_measures.networks.keras.plain import Plain, convolve

_LEAST_CHANNELS = 4  # a convolution with fewer outputs is slow itself


def with_quick_gradients(model: Any) -> Any:
    """They are taken with respect to the layers' inputs only, and not their weights."""
    if not isinstance(model, Plain):
        return model
    quicker: dict[Any, Any] = {convolve: _convolve, tf.nn.max_pool2d: _max_pool}
    operations = (step.operation for step in model.plain_steps)
    changed = (own._replace(function=quicker.get(own.function, own.function)) for own in operations)
    return Plain([step._replace(operation=own) for step, own in zip(model.plain_steps, changed)])


def _convolve(x: tf.Tensor, kernel: tf.Tensor, bias: tf.Tensor, strides: Any, padding: str) -> tf.Tensor:
    """The gradient is a convolution with the flipped kernel, which a CPU does up to three times as fast as its own."""
    height, width, channels, _ = kernel.shape
    if strides != (1, 1) or padding != "SAME" or not height * width % 2 or channels < _LEAST_CHANNELS:
        return convolve(x, kernel, bias, strides, padding)
    flipped = tf.transpose(tf.reverse(kernel, [0, 1]), [0, 1, 3, 2])

    @tf.custom_gradient
    def convolution(x: tf.Tensor) -> tuple[tf.Tensor, Any]:
        return convolve(x, kernel, bias, strides, padding), lambda above: tf.nn.conv2d(above, flipped, 1, padding)

    return convolution(x)


def _max_pool(x: tf.Tensor, size: Any, strides: Any, padding: str) -> tf.Tensor:
    """The maxima are found once, where TensorFlow's gradient looks for them again in every pass."""
    (height, width, channels), (down, across) = x.shape[1:], size
    if size != strides or height % down or width % across:
        return tf.nn.max_pool2d(x, size, strides, padding)

    @tf.custom_gradient
    def pool(x: tf.Tensor) -> tuple[tf.Tensor, Any]:
        with tf.GradientTape() as tape:
            tape.watch(x)
            pooled = tf.nn.max_pool2d(x, size, strides, padding)
        is_maximum = tf.reshape(tape.gradient(pooled, x), [-1, down, width // across, across, channels])

        def gradient(above: tf.Tensor) -> tf.Tensor:
            by_window = tf.reshape(above, [-1, 1, width // across, 1, channels])
            return tf.reshape(is_maximum * by_window, [-1, height, width, channels])

        return pooled, gradient

    return pool(x)
