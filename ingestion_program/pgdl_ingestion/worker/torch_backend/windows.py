"""The layers that work on places: convolutions, pools, padding and slices."""

from __future__ import annotations

from typing import Callable, Sequence

import numpy as np
from torch import nn

from ...files import InputError
from .layout import Part, load
from .modules import Call, Pad

_PAD_MODES = {"zeros": "constant", "edge": "replicate", "reflect": "reflect", "wrap": "circular"}


def same_padding(sides: Sequence[int], windows: Sequence[int], strides: Sequence[int]) -> list[tuple[int, int]]:
    """Keras's: an odd pixel goes after."""
    totals = [
        max((-(-side // stride) - 1) * stride + window - side, 0)
        for side, window, stride in zip(sides, windows, strides)
    ]
    return [(total // 2, total - total // 2) for total in totals]


def _padding(part: Part, windows: Sequence[int], strides: Sequence[int]) -> list[tuple[int, int]]:
    kind = part.get("padding", "valid").lower()
    if kind == "same":
        return same_padding(part.shape[:-1], windows, strides)
    return [(window - 1 if kind == "causal" else 0, 0) for window in windows]


def _zero_pad(pairs: Sequence[Sequence[int]]) -> nn.Module:
    """A negative size crops."""
    return getattr(nn, f"ZeroPad{len(pairs)}d")(tuple(size for pair in reversed(pairs) for size in pair))


def _convolve(part: Part, kernel: np.ndarray, bias: Sequence[np.ndarray], groups: int) -> list[nn.Module]:
    """`kernel` is [*window, inputs per group, outputs]."""
    window, strides, dilations = kernel.shape[:-2], part.sizes("strides"), part.sizes("dilation_rate")
    pairs = _padding(part, [(size - 1) * step + 1 for size, step in zip(window, dilations)], strides)
    is_even = all(before == after for before, after in pairs)
    padding = tuple(before for before, _ in pairs) if is_even else 0
    module = getattr(nn, f"Conv{len(window)}d")(
        part.shape[-1], kernel.shape[-1], window, strides, padding, dilations, groups
    )
    load(module, weight=np.moveaxis(kernel, (-1, -2), (0, 1)), bias=bias[0] if bias else None)
    return [module] if is_even else [_zero_pad(pairs), module]


def _convolution(part: Part) -> list[nn.Module]:
    filters, groups = part.get("filters"), part.get("groups", 1)
    kernel, *bias = part.take(
        (*part.sizes("kernel_size"), part.shape[-1] // groups, filters), *[(filters,)] * part.get("use_bias", True)
    )
    return _convolve(part, kernel, bias, groups)


def _depthwise(part: Part) -> list[nn.Module]:
    """With `filters`, it is a separable convolution."""
    window, channels, multiplier = part.sizes("kernel_size"), part.shape[-1], part.get("depth_multiplier", 1)
    wide, filters = channels * multiplier, part.get("filters")
    shapes = [(*window, channels, multiplier), *([(*[1] * len(window), wide, filters)] if filters else [])]
    kernel, *rest = part.take(*shapes, *[(filters or wide,)] * part.get("use_bias", True))
    modules = _convolve(part, kernel.reshape(*window, 1, wide), [] if filters else rest, channels)
    if filters:
        modules += _convolve(Part({}, [(*part.shape[:-1], wide)], part.take), rest[0], rest[1:], 1)
    return modules


def _pool(part: Part) -> list[nn.Module]:
    """Keras's odd pixel is PyTorch's ceil_mode. At stride 1 that does nothing: pad evenly, and drop an output."""
    window = part.sizes("pool_size", 2)
    strides = part.sizes("strides", window)
    pairs = _padding(part, window, strides)
    surplus = [after - before if stride == 1 else 0 for (before, after), stride in zip(pairs, strides)]
    padding = tuple(before + extra for (before, _), extra in zip(pairs, surplus))
    ceil_mode = any(after > size for (_, after), size in zip(pairs, padding))
    if "Max" in part.name:
        pool = getattr(nn, f"MaxPool{len(window)}d")(window, strides, padding, ceil_mode=ceil_mode)
    else:
        pool = getattr(nn, f"AvgPool{len(window)}d")(window, strides, padding, ceil_mode, count_include_pad=False)
    return [pool, _zero_pad([(-extra, 0) for extra in surplus])] if any(surplus) else [pool]


def _adaptive_pool(part: Part) -> list[nn.Module]:
    kind = "Max" if "Max" in part.name or part.get("mode") == "max" else "Avg"
    pool = getattr(nn, f"Adaptive{kind}Pool{len(part.shape) - 1}d")(part.sizes("output_size"))
    return [pool, nn.Flatten()] if part.name.startswith("Global") and not part.get("keepdims") else [pool]


def _border(part: Part) -> list[nn.Module]:
    key, sign = ("cropping", -1) if part.name.startswith("Cropping") else ("padding", 1)
    sizes, rank = np.array(part.get(key, 0 if part.name == "Cropping2D" else 1)), len(part.shape) - 1
    pairs = np.broadcast_to(sizes[:, None] if sizes.ndim == 1 and rank > 1 else sizes, (rank, 2))
    return [_zero_pad((sign * pairs).tolist())]


def _pad(part: Part) -> list[nn.Module]:
    *places, channels = part.get("padding")
    pairs = [channels, *places] if any(channels) else places
    return [Pad([size for pair in reversed(pairs) for size in pair], _PAD_MODES[part.get("mode", "zeros")])]


def _slice(part: Part) -> list[nn.Module]:
    *places, channels = (slice(*bounds) for bounds in part.get("slices"))
    return [Call("__getitem__", (slice(None), channels, *places))]


def _upsample(part: Part) -> list[nn.Module]:
    if part.get("interpolation", "nearest") != "nearest":
        raise InputError(f"{part.name} with {part.get('interpolation')} interpolation cannot be built in PyTorch")
    return [nn.Upsample(scale_factor=part.sizes("size", 2))]


_POOLS = ("MaxPool", "MaxPooling", "AvgPool", "AveragePooling")
BUILDERS: dict[str, Callable[[Part], list[nn.Module]]] = {
    **dict.fromkeys(("Conv", "Convolution"), _convolution),
    **dict.fromkeys(("DepthwiseConv", "SeparableConv"), _depthwise),
    **dict.fromkeys(_POOLS, _pool),
    **dict.fromkeys((*(f"Global{pool}" for pool in _POOLS), "AdaptivePooling"), _adaptive_pool),
    **dict.fromkeys(("ZeroPadding", "Cropping"), _border),
    "Padding": _pad,
    "Slice": _slice,
    "UpSampling": _upsample,
}
