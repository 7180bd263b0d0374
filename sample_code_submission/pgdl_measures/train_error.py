"""A control: the error on the training set. A measure that does no better has only found the underfitted models."""

from __future__ import annotations

import numpy as np
import tensorflow as tf

from pgdl_measures.network import predict_logits
from pgdl_measures.sampling import sample


def complexity(model: tf.keras.Model, dataset: tf.data.Dataset, examples: int = 100_000, seed: int = 0) -> float:
    inputs, labels = sample(dataset, examples, seed)
    return float(np.mean(tf.argmax(predict_logits(model, inputs), 1).numpy() != labels))
