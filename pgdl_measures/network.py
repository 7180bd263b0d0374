"""Runs a Keras model in batches, and looks inside it, for measures that are written in TensorFlow."""

from __future__ import annotations

from typing import Any, Callable

import numpy as np
import tensorflow as tf

from pgdl_measures.networks.keras.device import alone_in_float32
from pgdl_measures.networks.keras.graph import steps
from pgdl_measures.networks.keras.heads import as_logits, before_squashing, is_squashing, only_output
from pgdl_measures.networks.keras.tracing import OfModel, joined, traced

BATCH_SIZE = 128
_SMALL_EXAMPLE = 4096  # numbers


@alone_in_float32()
def batched(function: OfModel | Callable[..., Any], *like: Any, batch_size: int = BATCH_SIZE) -> Callable[..., Any]:
    """Traces `function` once, for arrays with rows like these. The result runs it in batches and joins the outputs."""
    on_batch = traced(function, [tf.TensorSpec([None, *array.shape[1:]], array.dtype) for array in like], batch_size)

    @alone_in_float32()
    def in_batches(*arrays: Any) -> Any:
        if len(arrays[0]) <= batch_size:
            return on_batch(*(tf.convert_to_tensor(array if tf.is_tensor(array) else array[:]) for array in arrays))
        cuts = [slice(start, start + batch_size) for start in range(0, len(arrays[0]), batch_size)]
        return joined([on_batch(*(tf.convert_to_tensor(array[cut]) for array in arrays)) for cut in cuts])

    return in_batches


def map_batches(function: OfModel | Callable[..., Any], *arrays: Any, batch_size: int = BATCH_SIZE) -> Any:
    return batched(function, *arrays, batch_size=batch_size)(*arrays)


def examples_per_call(inputs: Any, usual: int, if_small: int) -> int:
    """A usual batch of small examples is too little work to keep the cores, or a GPU, busy."""
    return max(usual, if_small) if np.prod(inputs.shape[1:]) <= _SMALL_EXAMPLE else usual


def logits_of(model: tf.keras.Model, batch: tf.Tensor) -> tf.Tensor:
    """In inference mode, beneath any final softmax or sigmoid, and with two classes for a single output."""
    if tf.executing_eagerly():
        return predict_logits(model, batch)
    return as_logits(before_squashing(only_output(model(batch, training=False))))


def predict_logits(model: tf.keras.Model, inputs: Any) -> tf.Tensor:
    return map_batches(OfModel(logits_of, model), inputs, batch_size=examples_per_call(inputs, BATCH_SIZE, 256))


def hidden_layers(model: tf.keras.Model) -> list[tf.keras.layers.Layer]:
    """The layers from the input to the logits, with nested models opened. A shared layer stands once for each use."""
    return [step.layer for step in steps(model)]


def layer_sources(model: tf.keras.Model) -> list[tuple[int, ...]]:
    """For each hidden layer, the positions of its inputs in `activations`. In a plain stack, layer i has (i,)."""
    return [step.sources for step in steps(model)]


def activations(model: tf.keras.Model, inputs: tf.Tensor) -> list[tf.Tensor]:
    """`inputs`, then each hidden layer's output in inference mode. The last is the logits."""
    values, calls = [inputs], steps(model)
    for step in calls:
        output = step.run(values)
        if not (tf.is_tensor(output) and output.dtype.is_floating):
            raise ValueError(f"this measure cannot follow the layer {step.layer.name}, which gives no tensor of floats")
        values.append(tf.cast(output, tf.float32))
    logits = values[-1]
    if not tf.executing_eagerly():
        logits = before_squashing(logits)
    elif is_squashing(calls[-1].layer):  # only a trace shows what went into a layer's own activation
        last = tf.function(lambda: before_squashing(calls[-1].run(values)), autograph=False)
        logits = last.get_concrete_function()()
    if logits is not values[-1] and not is_squashing(calls[-1].layer):
        raise ValueError(f"the layer {calls[-1].layer.name} hides a softmax or sigmoid. Give it a layer of its own")
    return [*values[:-1], as_logits(logits)]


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
