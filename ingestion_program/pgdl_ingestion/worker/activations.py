"""Activations that a config may name beside Keras 2's own, for models from Keras 3 and PyTorch."""

import tensorflow as tf


def hard_sigmoid_6(x: tf.Tensor) -> tf.Tensor:
    """Of slope 1/6, where Keras 2's has 1/5."""
    return tf.nn.relu6(x + 3) / 6


def hard_swish(x: tf.Tensor) -> tf.Tensor:
    return x * hard_sigmoid_6(x)


def gelu_tanh(x: tf.Tensor) -> tf.Tensor:
    return x * (1 + tf.tanh(0.7978845608028654 * (x + 0.044715 * x**3))) / 2


MORE_ACTIVATIONS = {function.__name__: function for function in (hard_sigmoid_6, hard_swish, gelu_tanh)}
