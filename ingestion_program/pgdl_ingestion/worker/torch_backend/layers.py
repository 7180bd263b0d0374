"""Builds one layer of a config from PyTorch's modules. Keras's last axis, the channels, comes first here."""

from __future__ import annotations

import re
from typing import Any, Callable

import numpy as np
import torch
from torch import nn

from ...files import InputError
from . import windows
from .layout import Part, Shape, channels_first, channels_last, load, on_last_axis, torch_axis
from .modules import Affine, Call, Merge

ACTIVATIONS: dict[str, Callable[[], list[nn.Module]]] = {
    "linear": list,
    "relu": lambda: [nn.ReLU()],
    "relu6": lambda: [nn.ReLU6()],
    "leaky_relu": lambda: [nn.LeakyReLU(0.2)],
    "elu": lambda: [nn.ELU()],
    "selu": lambda: [nn.SELU()],
    "gelu": lambda: [nn.GELU()],
    "gelu_tanh": lambda: [nn.GELU("tanh")],
    "swish": lambda: [nn.SiLU()],
    "silu": lambda: [nn.SiLU()],
    "mish": lambda: [nn.Mish()],
    "tanh": lambda: [nn.Tanh()],
    "sigmoid": lambda: [nn.Sigmoid()],
    "softplus": lambda: [nn.Softplus()],
    "softsign": lambda: [nn.Softsign()],
    "softmax": lambda: [nn.Softmax(1)],
    "log_softmax": lambda: [nn.LogSoftmax(1)],
    "hard_swish": lambda: [nn.Hardswish()],
    "hard_sigmoid_6": lambda: [nn.Hardsigmoid()],
    "hard_sigmoid": lambda: [Call("mul", 1.2), nn.Hardsigmoid()],
}
MERGES = ("Add", "Subtract", "Multiply", "Average", "Maximum", "Minimum", "Concatenate")
_IDLE = re.compile(r"InputLayer|Identity|(Alpha|Gaussian)Dropout|GaussianNoise|ActivityRegularization|Random.*")


def build_layer(part: Part) -> nn.Module:
    """One module, which is a Sequential if the layer takes several."""
    if part.get("data_format") == "channels_first":
        raise InputError(f"{part.name} with channels_first cannot be built in PyTorch")
    stem = re.sub(r"[123]D$", "", part.name)
    builder = windows.BUILDERS.get(stem) or _BUILDERS.get(stem) or (_merge if stem in MERGES else None)
    if builder is None and not (_IDLE.fullmatch(stem) and stem != "RandomCrop"):
        raise InputError(f"{part.name} cannot be built in PyTorch")
    activation = part.get("activation") or "linear"
    if activation not in ACTIVATIONS:
        raise InputError(f"the activation {activation} cannot be built in PyTorch")
    modules = [*(builder(part) if builder else []), *ACTIVATIONS[activation]()] or [nn.Identity()]
    return modules[0] if len(modules) == 1 else nn.Sequential(*modules)


def _dense(part: Part) -> list[nn.Module]:
    linear = nn.Linear(part.shape[-1], part.get("units"), part.get("use_bias", True))
    kernel, *bias = part.take(
        (linear.in_features, linear.out_features), *[(linear.out_features,)] * part.get("use_bias", True)
    )
    rows = kernel if part.feature_order is None else kernel[part.feature_order]
    return on_last_axis(load(linear, weight=rows.T, bias=bias[0] if bias else None), part.shape)


def _normalisation_weights(part: Part, shape: Shape, more: int = 0) -> dict[str, Any]:
    names = [
        *["weight"] * part.get("scale", True),
        *["bias"] * part.get("center", True),
        *["running_mean", "running_var"][:more],
    ]
    return {"weight": None, "bias": None, **dict(zip(names, part.take(*[shape] * len(names))))}


def _require_channel_axis(part: Part) -> None:
    if part.axes("axis") != [len(part.shape)]:
        raise InputError(f"{part.name} on an axis other than the channels cannot be built in PyTorch")


def _batch_norm(part: Part) -> list[nn.Module]:
    _require_channel_axis(part)
    kind = getattr(nn, f"BatchNorm{max(len(part.shape) - 1, 1)}d")
    module = kind(part.shape[-1], part.get("epsilon", 1e-3), 1 - part.get("momentum", 0.99))
    return [load(module, **_normalisation_weights(part, part.shape[-1:], more=2))]


def _group_norm(part: Part) -> list[nn.Module]:
    _require_channel_axis(part)
    groups = part.shape[-1] if part.get("groups") == -1 else part.get("groups", 32)
    module = nn.GroupNorm(groups, part.shape[-1], part.get("epsilon", 1e-3))
    return [load(module, **_normalisation_weights(part, part.shape[-1:]))]


def _layer_norm(part: Part) -> list[nn.Module]:
    axes, rank = part.axes("axis"), len(part.shape)
    if axes != list(range(axes[0], rank + 1)):
        raise InputError("LayerNormalization over axes other than the last ones cannot be built in PyTorch")
    shape = part.shape[axes[0] - 1 :]
    module = nn.LayerNorm(list(shape), part.get("epsilon", 1e-3))
    return on_last_axis(load(module, **_normalisation_weights(part, shape)), part.shape)


def _broadcast(array: Any, part: Part) -> torch.Tensor:
    """An array that Keras would broadcast against the input."""
    array = np.asarray(array, np.float32)
    return torch.from_numpy(
        np.moveaxis(
            array.reshape((1,) * (len(part.shape) - array.ndim) + array.shape[-len(part.shape) :]), -1, 0
        ).copy()
    )


def _normalization(part: Part) -> list[nn.Module]:
    _require_channel_axis(part)
    mean, variance = part.get("mean"), part.get("variance")
    if mean is None:
        mean, variance, _ = part.take(part.shape[-1:], part.shape[-1:], ())
    mean, spread = np.asarray(mean), np.maximum(np.sqrt(variance), 1e-7)
    scale, offset = (spread, mean) if part.get("invert") else (1 / spread, -mean / spread)
    return [Affine(_broadcast(scale, part), _broadcast(offset, part))]


def _elementwise(part: Part) -> list[nn.Module]:
    (weight,) = part.take((int(np.prod(part.get("shape"))),))
    weight = _broadcast(weight.reshape(part.get("shape")), part)
    if part.get("operation") == "add":
        return [Affine(torch.ones(()), weight, learnt="offset")]
    return [Affine(weight, torch.zeros(()), learnt="scale")]


def _relu(part: Part) -> list[nn.Module]:
    slope, top = part.get("negative_slope", 0), part.get("max_value")
    if part.get("threshold") or (slope and top is not None):
        raise InputError("ReLU with a threshold, or with both a slope and a maximum, cannot be built in PyTorch")
    return [
        nn.LeakyReLU(slope) if slope else nn.ReLU() if top is None else nn.ReLU6() if top == 6 else nn.Hardtanh(0, top)
    ]


def _prelu(part: Part) -> list[nn.Module]:
    shared = part.get("shared_axes", [])
    shape = tuple(1 if axis in np.ravel(shared) else size for axis, size in enumerate(part.shape, 1))
    if np.prod(shape[:-1]) > 1:
        raise InputError("PReLU with a slope for each place cannot be built in PyTorch")
    return [load(nn.PReLU(shape[-1]), weight=part.take(shape)[0].ravel())]


def _merge(part: Part) -> list[nn.Module]:
    if any(len(shape) != len(part.shape) for shape in part.shapes):
        raise InputError(f"{part.name} of inputs with different ranks cannot be built in PyTorch")
    return [Merge(part.name.lower(), torch_axis(part.axes("axis")[0], part.shape))]


def _flatten(part: Part) -> list[nn.Module]:
    return [nn.Flatten()] if part.keeps_torch_order else [*channels_last(part.shape), nn.Flatten()]


def _reshape(part: Part) -> list[nn.Module]:
    shape = np.empty(part.shape, bool).reshape(part.get("target_shape")).shape
    return [*channels_last(part.shape), Call("reshape", -1, *shape), *channels_first(shape)]


_BUILDERS: dict[str, Callable[[Part], list[nn.Module]]] = {
    "Dense": _dense,
    "BatchNormalization": _batch_norm,
    "GroupNormalization": _group_norm,
    "LayerNormalization": _layer_norm,
    "Normalization": _normalization,
    "Rescaling": lambda part: [Affine(_broadcast(part.get("scale"), part), _broadcast(part.get("offset", 0), part))],
    "Elementwise": _elementwise,
    "Activation": lambda part: [],
    "ReLU": _relu,
    "LeakyReLU": lambda part: [nn.LeakyReLU(part.get("alpha", 0.3))],
    "PReLU": _prelu,
    "ELU": lambda part: [nn.ELU(part.get("alpha", 1.0))],
    "Softmax": lambda part: [nn.Softmax(torch_axis(part.axes("axis")[0], part.shape))],
    "Dropout": lambda part: [nn.Dropout(part.get("rate"))],
    "SpatialDropout": lambda part: [getattr(nn, f"Dropout{len(part.shape) - 1}d")(part.get("rate"))],
    "Flatten": _flatten,
    "Reshape": _reshape,
    "Permute": lambda part: [
        *channels_last(part.shape),
        Call("permute", 0, *part.get("dims")),
        *channels_first(part.shape),
    ],
}
