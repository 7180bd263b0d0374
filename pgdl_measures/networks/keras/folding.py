"""Which Keras layers are scalings, and which can take one in."""

from __future__ import annotations

from collections import Counter
from typing import Any, Sequence

import numpy as np
import tensorflow as tf

from pgdl_measures.networks import folding
from pgdl_measures.networks.keras.graph import Step
from pgdl_measures.networks.keras.layer_kinds import activation_of, has_channels_first, is_keras_own, kind_of


def scale_and_shift(norm: Any) -> tuple[np.ndarray, np.ndarray]:
    """What a batch norm does in inference mode."""
    scale = (norm.gamma.numpy() if norm.scale else 1) / np.sqrt(np.float64(norm.moving_variance.numpy()) + norm.epsilon)
    return scale, (norm.beta.numpy() if norm.center else 0) - norm.moving_mean.numpy() * scale


def scaling_of(step: Step, shape: Sequence[Any]) -> folding.Piece | None:
    """A layer that is no batch norm shows by its answers, to an input of this shape, whether it is a scaling."""
    layer = step.layer
    if kind_of(layer) == "BatchNormalization":
        scale, shift = scale_and_shift(layer)
        own = scale.shape if scale.ndim > 1 else (-1, *[1] * (-1 - _norm_axis(layer)))
        return folding.scaling_piece(layer, scale.reshape(own), shift.reshape(own), id(layer), True)
    if len(step.sources) > 1:
        return None
    try:
        probe = [2, *(size or 2 for size in shape)]
        found = folding.scale_and_shift(lambda x: step.run({step.sources[0]: tf.constant(np.float32(x))}), probe)
    except Exception:  # the user's own code may raise any kind
        return None
    key = id(layer) if is_learnt(layer) else None
    return None if found is None else folding.scaling_piece(layer, found[0], found[1], key, False)


def is_learnt(layer: Any) -> bool:
    """The weights of a Normalization, or the frozen vectors of a custom layer, only describe the data."""
    weights = getattr(layer, "weights", ())
    if not weights or is_keras_own(type(layer).call):
        return bool(weights) and kind_of(layer) != "Normalization"
    return bool(layer.trainable_weights) or any(len(own.shape) > 1 for own in weights)


def outputs_of(layer: Any) -> str:
    """Where a linear layer's kernel has its output channels, if a scaling can fold into it."""
    kind = kind_of(layer)
    if not (kind == "Dense" or ("Conv" in kind and "LSTM" not in kind)) or activation_of(layer) != "linear":
        return ""
    return folding.ROWS if "Transpose" in kind else folding.COLUMNS


def channel_axis(layer: Any) -> int:
    return -1 - len(getattr(layer, "kernel_size", ())) if has_channels_first(layer) else -1


def foldable_norms(calls: Sequence[Step]) -> dict[int, int]:
    """For each batch norm that can move into the step before it: its index, and that step's."""
    uses, readers = Counter(id(step.layer) for step in calls), Counter(i for step in calls for i in step.sources)
    found = {}
    for index, (norm, sources, _) in enumerate(calls):
        if kind_of(norm) == "BatchNormalization" and sources[0] > 0:
            before = calls[sources[0] - 1].layer
            if readers[sources[0]] == uses[id(before)] == uses[id(norm)] == 1 and outputs_of(before):
                found.update({index: sources[0] - 1} if _norm_axis(norm) == channel_axis(before) else {})
    return found


def folded(kernel: np.ndarray, bias: Any, scale: np.ndarray, shift: np.ndarray) -> list[np.ndarray]:
    """A layer's last kernel, whose last axis is its outputs, and its bias, with the batch norm that follows it."""
    return [kernel * scale.ravel(), bias * scale + shift]


def _norm_axis(norm: Any) -> int:
    return int(np.ravel(norm.axis)[0]) % norm.input_spec.ndim - norm.input_spec.ndim
