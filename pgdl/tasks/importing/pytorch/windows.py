"""Translates convolutions, pools and padding."""

from dataclasses import replace
from typing import Any

import numpy as np

from pgdl.tasks.importing.pytorch.tensors import Tensor, Untranslatable, Writer
from pgdl_ingestion.worker.torch_backend.windows import same_padding

Pairs = list[tuple[int, int]]

_PAD_MODES = {"constant": "zeros", "replicate": "edge", "reflect": "reflect", "circular": "wrap"}


def _each(value: Any, x: Tensor) -> list[int]:
    return np.broadcast_to(value, len(x.shape) - 2).tolist()


def _padded(w: Writer, x: Tensor, pairs: Pairs, mode: str = "zeros") -> Tensor:
    if mode == "zeros":
        return w.then(
            x, f"ZeroPadding{len(pairs)}D", padding=list(map(list, pairs)) if len(pairs) > 1 else list(pairs[0])
        )
    return w.then(x, "Padding", padding=[*map(list, pairs), [0, 0]], mode=mode)


def _keras_padding(
    x: Tensor, out: tuple[int, ...], window: list[int], strides: list[int], before: list[int]
) -> tuple[str | None, Pairs]:
    """Keras's word for this padding, if it has one, and the padding that the windows really reach into."""
    sides = x.shape[2:]
    pairs = [
        (start, max((count - 1) * stride + size - side - start, 0))
        for side, count, size, stride, start in zip(sides, out[2:], window, strides, before, strict=True)
    ]
    if not np.any(pairs):
        return "valid", pairs
    is_same = pairs == same_padding(sides, window, strides) and list(out[2:]) == [
        -(-side // stride) for side, stride in zip(sides, strides, strict=True)
    ]
    return "same" if is_same else None, pairs


def convolution(w: Writer, a: dict[str, Any], out: tuple[int, ...]) -> Tensor:
    if a.get("transposed") or isinstance(a["weight"], Tensor):
        raise Untranslatable("when transposed, or with a kernel that depends on the input")
    x, kernel = w.as_image(a["input"]), np.moveaxis(a["weight"].array, (0, 1), (-1, -2))
    size, strides, dilations = list(kernel.shape[:-2]), _each(a["stride"], x), _each(a["dilation"], x)
    dilations = [step if side > 1 else 1 for side, step in zip(size, dilations, strict=True)]
    if max(strides) > 1 and max(dilations) > 1:
        raise Untranslatable("with both a stride and a dilation")
    window = [(side - 1) * step + 1 for side, step in zip(size, dilations, strict=True)]
    padding = a["padding"]
    if not isinstance(padding, str):
        padding, pairs = _keras_padding(x, out, window, strides, _each(padding, x))
        x = x if padding else _padded(w, x, pairs)
    arguments = {
        "kernel_size": size,
        "strides": strides,
        "padding": padding or "valid",
        "use_bias": a["bias"] is not None,
    }
    arguments |= {"dilation_rate": dilations} if max(dilations) > 1 else {}
    channels = x.shape[1]
    if 1 < a["groups"] == channels and len(size) < 3 and len(set(strides)) == 1:
        weights = [kernel.reshape(*size, channels, -1), a["bias"]]
        return w.then(x, f"DepthwiseConv{len(size)}D", weights, depth_multiplier=out[1] // channels, **arguments)
    arguments |= {"groups": a["groups"]} if a["groups"] > 1 else {}
    return w.then(x, f"Conv{len(size)}D", [kernel, a["bias"]], filters=out[1], **arguments)


def pool(w: Writer, a: dict[str, Any], out: tuple[int, ...]) -> Tensor:
    x, is_max = w.as_image(a["self"]), "dilation" in a
    if max(_each(a.get("dilation", 1), x)) > 1 or a.get("divisor_override"):
        raise Untranslatable("with a dilation or a divisor")
    window, before = _each(a["kernel_size"], x), _each(a["padding"], x)
    strides = _each(a["stride"] or window, x)
    padding, pairs = _keras_padding(x, out, window, strides, before)
    counts_padding = not is_max and a["count_include_pad"] and any(before)
    if padding == "valid" or (padding and not counts_padding):
        return w.then(
            x,
            f"{'Max' if is_max else 'Average'}Pooling{len(window)}D",
            pool_size=window,
            strides=strides,
            padding=padding,
        )
    if is_max:  # the edge's own value can win no window that it would not win anyway
        return w.then(_padded(w, x, pairs, "edge"), f"MaxPooling{len(window)}D", pool_size=window, strides=strides)

    # Keras now divides by the whole window, and PyTorch by the part that it counts.
    pooled, scale = (
        w.then(_padded(w, x, pairs), f"AveragePooling{len(window)}D", pool_size=window, strides=strides),
        np.ones(()),
    )
    for side, count, size, stride, pad in zip(x.shape[2:], out[2:], window, strides, before, strict=True):
        starts, margin = np.arange(count) * stride - pad, pad * counts_padding
        scale = np.multiply.outer(
            scale, size / (np.minimum(starts + size, side + margin) - np.maximum(starts, -margin))
        )
    return pooled if (scale == 1).all() else w.then(pooled, "Rescaling", scale=scale[..., None].tolist())


def adaptive_pool(w: Writer, x: Tensor, out: tuple[int, ...], is_max: bool) -> Tensor:
    x, rank, kind = w.as_image(x), len(out) - 2, "Max" if is_max else "Average"
    if set(out[2:]) == {1}:
        return w.then(x, f"Global{kind}Pooling{rank}D", keepdims=True)
    if out == x.shape:
        return x
    if not np.any(np.mod(x.shape[2:], out[2:])):
        return w.then(x, f"{kind}Pooling{rank}D", pool_size=np.floor_divide(x.shape[2:], out[2:]).tolist())
    return w.then(x, "AdaptivePooling", output_size=list(out[2:]), mode=kind.lower())


def reduction(w: Writer, a: dict[str, Any], out: tuple[int, ...], kind: str) -> Tensor:
    """A mean, sum or maximum over all places: every axis but the batch and one more."""
    x = a["self"]
    reduced = {x.axes[x.keras_axis(axis) - 1] for axis in np.ravel(a.get("dim") or 0).tolist()}
    kept = [axis for axis in x.axes if axis not in reduced]
    count = int(np.prod([x.shape[axis] for axis in reduced]))
    name, keepdims = f"Global{'Max' if kind == 'max' else 'Average'}Pooling", {"keepdims": True} if a["keepdim"] else {}
    if len(kept) == 1:
        x = w.then(w.ending_in(x, kept[0]), f"{name}{len(reduced)}D", None, **keepdims)
    else:  # as one axis of places, and all the others as channels
        x = w.arranged(x, (*sorted(reduced), *kept))
        x = w.then(w.then(x, "Reshape", target_shape=[count, -1]), f"{name}1D")
        x = w.then(x, "Reshape", target_shape=[1] * len(reduced) * a["keepdim"] + [x.shape[axis] for axis in kept])
    x = w.then(x, "Rescaling", scale=count) if kind == "sum" else x
    return x if a["keepdim"] else replace(x, axes=tuple(sorted(kept).index(axis) + 1 for axis in kept))


def pad(w: Writer, a: dict[str, Any], out: tuple[int, ...]) -> Tensor:
    x, sizes = a["self"], a["pad"]
    by_axis = {len(x.shape) - 1 - index: list(sizes[2 * index : 2 * index + 2]) for index in range(len(sizes) // 2)}
    if a.get("value") or any(by_axis.get(0, [])):
        raise Untranslatable("with a value other than 0, or across the batch")
    pairs = np.array([by_axis.get(axis, [0, 0]) for axis in x.axes])
    if (pairs < 0).any():
        cuts = np.maximum(-pairs, 0).tolist()
        x = w.then(
            x,
            "Slice",
            slices=[[start, side - end, 1] for (start, end), side in zip(cuts, x.keras_shape(), strict=True)],
        )
    return (
        w.then(x, "Padding", padding=np.maximum(pairs, 0).tolist(), mode=_PAD_MODES[a.get("mode", "constant")])
        if (pairs > 0).any()
        else x
    )
