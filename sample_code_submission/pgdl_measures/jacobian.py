"""The 2020 kit's baseline (Jiang et al., arXiv 2012.07976): the Jacobian's mean square, averaged over layers."""

from __future__ import annotations

import numpy as np
import tensorflow as tf

from pgdl_measures.network import activations, flatten, map_batches
from pgdl_measures.sampling import first_examples, require


def complexity(
    model: tf.keras.Model, dataset: tf.data.Dataset, batches: int = 33, batch_size: int = 16, seed: int = 0
) -> float:
    require(batches >= 1 and batch_size >= 1, "batches and batch_size must be 1 or more")
    inputs, _ = first_examples(dataset, batches * batch_size)
    squares = map_batches(lambda batch: _mean_squares(model, batch), inputs, batch_size=16).numpy()
    # As in the kit, a short last batch weighs as much as a whole one.
    return float(np.mean([squares[start : start + batch_size].mean() for start in range(0, len(squares), batch_size)]))


def _mean_squares(model: tf.keras.Model, inputs: tf.Tensor) -> tf.Tensor:
    """Per example, the mean over layers of the mean squared entry of d logits / d (the layer's input)."""
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(inputs)
        *layer_inputs, logits = activations(model, inputs)
    classes = logits.shape[-1]

    def add_class(index: tf.Tensor, total: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        # One backward pass gives this class's row of every layer's Jacobian.
        rows = tape.gradient(logits, layer_inputs, tf.zeros_like(logits) + tf.one_hot(index, classes))
        return index + 1, total + tf.add_n([tf.reduce_mean(tf.square(flatten(row)), 1) for row in rows])

    start = (0, tf.zeros_like(logits[:, 0]))
    _, total = tf.while_loop(lambda index, _: index < classes, add_class, start, parallel_iterations=2)
    return total / (classes * len(layer_inputs))
