"""A PyTorch model and its data as the Keras model and the dataset that the measures take."""

import weakref
from typing import Any

import numpy as np
import tensorflow as tf

from pgdl.models.datasets import Training, from_arrays
from pgdl.models.description import require_same_logits
from pgdl.models.examples import digest, read_pair
from pgdl.models.pytorch.examples import read_arrays
from pgdl.models.pytorch.translation import is_channels_first, translate
from pgdl_ingestion.worker.models import set_initial_weights
from pgdl_measures.network import predict_logits

_VERIFIED_EXAMPLES = 16

# A Dataset can change, so it is read each time. If it has not, the measures keep their per-task work.
_converted: "weakref.WeakKeyDictionary[Any, tuple[bytes, Training]]" = weakref.WeakKeyDictionary()


def in_keras(module: Any, data: Any) -> tuple[tf.keras.Model, Training]:
    inputs, labels = read_pair(*read_arrays(data))
    channels_first, content = is_channels_first(inputs.shape[1:]), digest(inputs, labels.classes)
    known, training = (None, None) if isinstance(data, tuple | list) else _converted.get(data, (None, None))
    if training is None or known != content:
        training = from_arrays(np.moveaxis(inputs, 1, -1) if channels_first else inputs, labels.classes, None)._replace(
            labels=labels
        )
        if not isinstance(data, tuple | list):
            _converted[data] = content, training

    sample = training.sample[0][:_VERIFIED_EXAMPLES]
    checkpoint = translate(module, sample, channels_first, getattr(module, "initial_weights", None))
    model = checkpoint.description.build()
    if np.isfinite(checkpoint.logits).all():  # if not, the checks that follow say so
        require_same_logits(predict_logits(model, sample).numpy(), checkpoint.logits, checkpoint.tolerance)
    if checkpoint.initial_weights is not None:
        set_initial_weights(model, checkpoint.initial_weights)
    return model, training
