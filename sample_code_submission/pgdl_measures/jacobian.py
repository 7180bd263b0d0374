"""The 2020 kit's baseline (Jiang et al., arXiv 2012.07976): the Jacobian's mean square, averaged over layers."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import tensorflow as tf

from pgdl_measures.network import OfModel, activations, batched, examples_per_call
from pgdl_measures.rows import kept, rows_of
from pgdl_measures.sampling import per_task, read_first, require


def complexity(
    model: tf.keras.Model, dataset: tf.data.Dataset, batches: int = 33, batch_size: int = 16, seed: int = 0
) -> float:
    require(batches >= 1 and batch_size >= 1, "batches and batch_size must be 1 or more")
    inputs = _first_inputs(dataset, batches * batch_size)
    work = OfModel(_mean_square, model, fold=False)
    squares = batched(work, inputs, batch_size=examples_per_call(inputs, batch_size, if_small=64))
    # Whole batches weigh alike, so they can share calls. As in the kit, a short last one weighs as much as they do.
    parts = np.split(np.arange(len(inputs)), [len(inputs) - len(inputs) % batch_size])
    sums = [tf.reduce_sum(squares(rows_of(inputs, part))) / min(len(part), batch_size) for part in parts if len(part)]
    return float(sum(sums)) / math.ceil(len(inputs) / batch_size)


@per_task
def _first_inputs(dataset: tf.data.Dataset, count: int) -> Any:
    return kept(read_first(dataset, count)[0])[0]


def _mean_square(model: tf.keras.Model, inputs: tf.Tensor) -> tf.Tensor:
    """The mean over layers of the mean squared entry of d logits / d (the layer's input), once for each example."""
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(inputs)
        *layer_inputs, logits = activations(model, inputs)
    classes, count = logits.shape[-1], tf.shape(logits)[0]
    sizes = tf.stack([tf.cast(tf.size(layer_input), tf.float32) for layer_input in layer_inputs])

    def add_class(index: tf.Tensor, sums: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        # One backward pass gives this class's row of every layer's Jacobian.
        rows = tape.gradient(logits, layer_inputs, tf.zeros_like(logits) + tf.one_hot(index, classes))
        return index + 1, sums + 2 * tf.stack([tf.nn.l2_loss(row) for row in rows])

    # One class at a time: two turns of a loop would run the same kernels at once, as two threads do.
    _, sums = tf.while_loop(
        lambda index, _: index < classes, add_class, (0, tf.zeros_like(sizes)), parallel_iterations=1
    )
    return tf.fill([count], tf.reduce_mean(sums / sizes) / classes)
