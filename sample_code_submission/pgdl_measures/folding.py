"""Folds batch norm into the layer before it, and runs a model with other such kernels and biases."""

from __future__ import annotations

from collections import Counter
from contextlib import contextmanager
from typing import Any, Iterator, NamedTuple, Sequence

import numpy as np

from pgdl_measures.graph import Step, steps
from pgdl_measures.kinds import activation_of, kind_of

_FOLDABLE = ("Dense", "Conv1D", "Conv2D", "Conv3D", "DepthwiseConv2D", "SeparableConv2D")


class Affine(NamedTuple):
    """A layer with kernels, the batch norm that follows it, or both as one."""

    layer: Any
    norm: Any
    kernels: list[np.ndarray]  # for a batch norm alone, its scale
    biases: list[np.ndarray]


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


def folded(layer: Any, kernel: np.ndarray, bias: Any, scale: np.ndarray, shift: np.ndarray) -> list[np.ndarray]:
    """The layer's last kernel and its bias, with the batch norm that follows it."""
    outputs = kernel.shape[-2:] if kind_of(layer) == "DepthwiseConv2D" else -1
    return [kernel * scale.reshape(outputs), bias * scale + shift]


def affine_maps(model: Any) -> list[Affine]:
    """In the graph's order, and once for a shared layer."""
    calls = steps(model)
    norms = foldable_norms(calls)
    found: dict[int, Affine] = {}
    for index, (layer, _, _) in enumerate(calls):
        if index in norms:
            before, _, kernels, biases = found[id(calls[norms[index]].layer)]
            kernel, bias = folded(before, kernels[-1], sum(biases), *scale_and_shift(layer))
            found[id(before)] = Affine(before, layer, [*kernels[:-1], kernel], [bias])
        elif kind_of(layer) == "BatchNormalization":
            scale, shift = scale_and_shift(layer)
            found[id(layer)] = Affine(None, layer, [scale], [shift])
        elif _variables(layer, "kernel"):
            kernels, biases = (
                [np.asarray(v.numpy(), np.float64) for v in _variables(layer, role)] for role in ("kernel", "bias")
            )
            found[id(layer)] = Affine(layer, None, kernels, biases)
    if not any(affine.layer for affine in found.values()):
        raise ValueError("this measure needs a model with a convolution or a dense layer")
    return list(found.values())


@contextmanager
def restoring_weights(model: Any) -> Iterator[None]:
    """Keras 2 cannot call a layer with other weights than its own, so `assign` has to overwrite them."""
    trained = model.get_weights()
    try:
        yield
    finally:
        model.set_weights(trained)


def assign(maps: Sequence[Affine]) -> None:
    for layer, norm, kernels, biases in maps:
        if layer is not None:
            own_biases = _variables(layer, "bias")
            arrays = [*kernels, *(biases if norm is None else [0] * len(own_biases))]
            for variable, array in zip([*_variables(layer, "kernel"), *own_biases], arrays):
                _fill(variable, array)
        if norm is not None:
            _assign_norm(norm, kernels[0] if layer is None else 1, biases[0])


def _assign_norm(norm: Any, scale: Any, shift: np.ndarray) -> None:
    _fill(norm.moving_variance, (1 if norm.scale else scale**-2) - norm.epsilon)
    _fill(norm.moving_mean, 0 if norm.center else -shift / np.where(scale == 0, 1, scale))
    if norm.scale:
        _fill(norm.gamma, scale)
    if norm.center:
        _fill(norm.beta, shift)


def _fill(variable: Any, values: Any) -> None:
    variable.assign(np.float32(values + np.zeros(tuple(variable.shape))))


def _variables(layer: Any, role: str) -> list[Any]:
    return [weight for weight in getattr(layer, "weights", ()) if role in weight.name.split("/")[-1]]


def _can_take(layer: Any, norm: Any) -> bool:
    return (
        kind_of(layer) in _FOLDABLE
        and activation_of(layer) == "linear"
        and getattr(layer, "data_format", "channels_last") == "channels_last"
        and np.ravel(norm.axis).tolist() in ([-1], [norm.input_spec.ndim - 1])
    )
