"""What `pgdl data check` runs as a submission: it raises if a model and its training data do not fit together."""

import numpy as np
import tensorflow as tf

from pgdl_measures.network import predict_logits
from pgdl_measures.sampling import per_task, require


def complexity(model: tf.keras.Model, dataset: tf.data.Dataset) -> float:
    example, lowest, highest = read_every_record(dataset)
    logits = predict_logits(model, example[None]).numpy()
    require(lowest >= 0 and highest < logits.shape[1], f"labels run from {lowest} to {highest}, beyond the logits")
    require(all(np.isfinite(weights).all() for weights in model.get_weights()), "some weights are not finite")
    return 0.0


@per_task
def read_every_record(dataset: tf.data.Dataset) -> "tuple[np.ndarray, int, int]":
    shapes, labels = set(), set()
    for inputs, label in dataset.as_numpy_iterator():
        require(np.isfinite(inputs).all(), "the training data has inputs that are not finite")
        shapes.add(inputs.shape)
        labels.add(label.item())
    require(len(shapes) == 1, f"the training inputs differ in shape: {sorted(shapes)[:3]}")
    return inputs, min(labels), max(labels)
