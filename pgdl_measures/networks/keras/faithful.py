"""Checks a model that was rewritten as bare ops against the model itself, once per architecture."""

from __future__ import annotations

from typing import Any, Sequence

import numpy as np
import tensorflow as tf

from pgdl_measures.networks.keras.device import alone_in_float32
from pgdl_measures.networks.keras.graph import Step
from pgdl_measures.networks.keras.heads import only_output

_EXAMPLES = 2  # one alone would broadcast like any other axis of size 1
_TOLERANCE = 1e-3

_verdicts: dict[Any, bool] = {}


def is_faithful(model: Any, calls: Sequence[Step], by_layer: Any, whole: Any, input_shape: tuple[int, ...]) -> bool:
    """`by_layer` has a step for each of `calls`. In `whole`, the batch norms are folded."""
    key = by_layer.architecture, input_shape
    if key not in _verdicts:
        try:
            with alone_in_float32():
                pairs = _outputs(model, calls, by_layer, whole, input_shape)
        except (TypeError, ValueError, tf.errors.InvalidArgumentError):  # if the model is at fault, it will say so
            return False
        if not all(np.isfinite(real).all() for real, _ in pairs):  # such weights say nothing of the architecture
            return False
        _verdicts[key] = all(
            real.shape == own.shape and np.abs(real - own).max() <= _TOLERANCE * np.abs(real).max()
            for real, own in pairs
        )
    return _verdicts[key]


def _outputs(model: Any, calls: Sequence[Step], by_layer: Any, whole: Any, shape: tuple[int, ...]) -> list[Any]:
    """Each layer gets random inputs of its own, so that no weights before it can hide a difference."""
    rng = np.random.default_rng(0)
    values = [tf.constant(rng.standard_normal((_EXAMPLES, *shape), np.float32))]
    pairs = [(only_output(model(values[0], training=False)).numpy(), whole(values[0]).numpy())]
    for call, step in zip(calls, by_layer.plain_steps):
        pairs.append((call.run(values).numpy(), step.run(values).numpy()))
        values.append(tf.constant(rng.standard_normal(pairs[-1][0].shape, np.float32)))
    return pairs
