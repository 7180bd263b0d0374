"""Runs a Keras model in batches, and looks inside it."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from typing import Any, Callable

import tensorflow as tf

BATCH_SIZE = 128
_BATCHES_AT_ONCE = 3  # one batch's ops are too small to keep the cores, or a GPU's queue, busy


def batched(function: Callable[..., Any], *like: Any, batch_size: int = BATCH_SIZE) -> Callable[..., Any]:
    """Traces `function` once, for arrays with rows like these. The result runs it in batches and joins the outputs."""
    signature = [tf.TensorSpec([None, *array.shape[1:]], array.dtype) for array in like]
    traced = tf.function(function, autograph=False).get_concrete_function(*signature)

    def in_batches(*arrays: Any) -> Any:
        def run(start: int) -> Any:
            return traced(*(tf.convert_to_tensor(array[start : start + batch_size]) for array in arrays))

        first = run(0)  # alone, since the first call also optimises the graph
        with ThreadPoolExecutor(_BATCHES_AT_ONCE) as threads:
            results = [first, *threads.map(run, range(batch_size, len(arrays[0]), batch_size))]
        return tf.nest.map_structure(lambda *parts: tf.concat(parts, 0), *results)

    return in_batches


def map_batches(function: Callable[..., Any], *arrays: Any, batch_size: int = BATCH_SIZE) -> Any:
    return batched(function, *arrays, batch_size=batch_size)(*arrays)


def predict_logits(model: tf.keras.Model, inputs: Any) -> tf.Tensor:
    return map_batches(lambda batch: model(batch, training=False), inputs)


def hidden_layers(model: tf.keras.Model) -> list[tf.keras.layers.Layer]:
    """The model's layers, without the placeholder that starts a functional model. Stacks in a stack are opened."""
    layers = []
    for layer in model.layers:
        if isinstance(model, tf.keras.Sequential) and isinstance(layer, tf.keras.Sequential):
            layers += hidden_layers(layer)
        elif not isinstance(layer, tf.keras.layers.InputLayer):
            layers.append(layer)
    return layers


def activations(model: tf.keras.Model, inputs: tf.Tensor) -> list[tf.Tensor]:
    """`inputs`, then each layer's output in inference mode. So entry i feeds layer i, and the last is the logits."""
    if not isinstance(model, tf.keras.Sequential):
        if not getattr(model, "inputs", None):
            raise ValueError("this measure looks at hidden layers, so it needs a sequential or functional model")
        outputs = [layer.output for layer in hidden_layers(model)]
        return [inputs, *tf.nest.flatten(tf.keras.Model(model.input, outputs)(inputs, training=False))]
    values = [inputs]
    for layer in hidden_layers(model):
        values.append(layer(values[-1], training=False))
    return values


def linear_layers(model: tf.keras.Model) -> list[int]:
    """The indices of the convolutions and dense layers."""
    return [index for index, layer in enumerate(hidden_layers(model)) if {"filters", "units"} & set(layer.get_config())]


def first_linear_layer(model: tf.keras.Model) -> int:
    indices = linear_layers(model)
    if not indices:
        raise ValueError("this measure needs a model with a convolution or a dense layer")
    return indices[0]


def flatten(batch: tf.Tensor) -> tf.Tensor:
    return tf.reshape(batch, [tf.shape(batch)[0], -1])


def margins(logits: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
    """The true class's logit minus the best other logit."""
    is_true = tf.equal(tf.one_hot(labels, logits.shape[-1]), 1)
    true = tf.reduce_sum(tf.where(is_true, logits, tf.zeros_like(logits)), -1)
    return true - tf.reduce_max(tf.where(is_true, logits.dtype.min, logits), -1)


def normalised_margins(
    model: tf.keras.Model, inputs: tf.Tensor, labels: tf.Tensor, position: int
) -> tuple[tf.Tensor, tf.Tensor]:
    """Each margin over the norm of its gradient at `activations(...)[position]`, and those activations, flattened."""
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        values = activations(model, inputs)
        rho = margins(values[-1], labels)
    gradient_norms = tf.norm(flatten(tape.gradient(rho, values[position])), axis=1)
    return rho / (gradient_norms + 1e-6), flatten(values[position])  # a dead network has no gradient
