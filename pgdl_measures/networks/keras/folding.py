"""Folds a Keras batch norm into the layer before it."""

from __future__ import annotations

from collections import Counter
from typing import Any, Sequence

import numpy as np

from pgdl_measures.networks.keras.graph import Step
from pgdl_measures.networks.keras.layer_kinds import activation_of, has_channels_first, kind_of

_FOLDABLE = ("Dense", "Conv1D", "Conv2D", "Conv3D", "DepthwiseConv2D", "SeparableConv2D")


def scale_and_shift(norm: Any) -> tuple[np.ndarray, np.ndarray]:
    """What a batch norm does in inference mode."""
    scale = (norm.gamma.numpy() if norm.scale else 1) / np.sqrt(np.float64(norm.moving_variance.numpy()) + norm.epsilon)
    return scale, (norm.beta.numpy() if norm.center else 0) - norm.moving_mean.numpy() * scale


def foldable_norms(calls: Sequence[Step]) -> dict[int, int]:
    """For each batch norm that can move into the step before it: its index, and that step's."""
    uses, readers = Counter(id(step.layer) for step in calls), Counter(i for step in calls for i in step.sources)
    found = {}
    for index, (norm, sources, _) in enumerate(calls):
        if kind_of(norm) == "BatchNormalization" and sources[0] > 0:
            before = calls[sources[0] - 1].layer
            if readers[sources[0]] == uses[id(before)] == uses[id(norm)] == 1 and _can_take(before, norm):
                found[index] = sources[0] - 1
    return found


def folded(kernel: np.ndarray, bias: Any, scale: np.ndarray, shift: np.ndarray) -> list[np.ndarray]:
    """A layer's last kernel, whose last axis is its outputs, and its bias, with the batch norm that follows it."""
    return [kernel * scale.ravel(), bias * scale + shift]


def _can_take(layer: Any, norm: Any) -> bool:
    channels = ([1],) if has_channels_first(layer) else ([-1], [norm.input_spec.ndim - 1])
    return kind_of(layer) in _FOLDABLE and activation_of(layer) == "linear" and np.ravel(norm.axis).tolist() in channels
