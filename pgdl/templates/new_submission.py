"""A generalization measure. It runs as it is: replace the body with your idea.

These helpers come from pgdl_measures. `pgdl pack` adds the modules that you import to the zip.

    sample(dataset, count, seed)       inputs and labels, the same for every model
    @per_task                          keeps a function's result for all of a task's models
    predict_logits(model, inputs)      batched, in inference mode, beneath any final softmax
    map_batches(function, *arrays)     any TensorFlow function, traced once and run in batches
    activations(model, batch)          the batch, then every layer's output
    margins(logits, labels)            the true class's logit minus the best other
"""

from __future__ import annotations

import numpy as np
import tensorflow as tf

from pgdl_measures.network import margins, predict_logits
from pgdl_measures.sampling import per_task, sample


def complexity(
    model: tf.keras.Model, dataset: tf.data.Dataset, examples: int = 2000, noise: float = 0.3, seed: int = 0
) -> float:
    """Returns one number, which should rise with the gap between training and test accuracy.

    The keyword arguments are the settings: try `--set noise=0.5`, or `pgdl sweep`. To try many variants in
    one run, return a dict of numbers.
    This example is the share of training examples that the model gets wrong under Gaussian noise.
    """
    inputs, labels = noisy_examples(dataset, examples, noise, seed)
    return float(np.mean(margins(predict_logits(model, inputs), labels) < 0))


@per_task
def noisy_examples(dataset: tf.data.Dataset, examples: int, noise: float, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Work that does not depend on the model goes here."""
    inputs, labels = sample(dataset, examples, seed)
    shifts = np.random.RandomState(seed).normal(0, noise * inputs.std(), inputs.shape)
    return inputs + shifts.astype(np.float32), labels
