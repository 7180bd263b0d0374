"""Translates ATen operations. Each function gets the arguments by name, and the shape of the result."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from pgdl.tasks.importing.pytorch import windows
from pgdl.tasks.importing.pytorch.tensors import Constant, Tensor, Untranslatable, Writer, channels_last, in_order

Arguments = dict[str, Any]
Shape = tuple[int, ...]

ACTIVATIONS = {
    **{name: name for name in ("relu", "relu6", "tanh", "sigmoid", "selu", "mish")},
    **{"silu": "swish", "hardswish": "hard_swish", "hardsigmoid": "hard_sigmoid_6"},
}
IDLE = ("contiguous", "clone", "detach", "alias", "to", "_to_copy", "type_as", "lift_fresh_copy")
DROPOUTS = ("dropout", "feature_dropout", "alpha_dropout", "feature_alpha_dropout")


def _activation(w: Writer, a: Arguments, out: Shape, name: str) -> Tensor:
    return w.then(a["self"], "Activation", activation=name)


def _dropout(w: Writer, a: Arguments, out: Shape) -> Tensor:
    if a["train"] and a["p"]:
        raise Untranslatable("in training mode. Pass training=self.training, and export in evaluation mode")
    return w.then(a["input"], "Dropout", rate=a["p"])


def _clamp(w: Writer, x: Tensor, low: float | None, high: float | None) -> Tensor:
    if not isinstance(low, int | float) or not isinstance(high, int | float | None):
        raise Untranslatable("without a number as its minimum")
    x = w.then(x, "Rescaling", scale=1, offset=-low) if low else x
    x = w.then(x, "ReLU", None, **({} if high is None else {"max_value": high - low}))
    return w.then(x, "Rescaling", scale=1, offset=low) if low else x


def _elu(w: Writer, a: Arguments, out: Shape) -> Tensor:
    if (a["scale"], a["input_scale"]) != (1, 1):
        raise Untranslatable("with a scale")
    return w.then(a["self"], "ELU", alpha=a["alpha"])


def _softplus(w: Writer, a: Arguments, out: Shape) -> Tensor:
    if a["beta"] != 1:
        raise Untranslatable("with a beta")
    return _activation(w, a, out, "softplus")


def _prelu(w: Writer, a: Arguments, out: Shape) -> Tensor:
    x, slopes = w.as_image(a["self"]), a["weight"].array
    shared = list(range(1, len(out) - (slopes.size > 1)))
    return w.then(x, "PReLU", [slopes.reshape([1] * (len(out) - 2) + [-1])], shared_axes=shared or None)


def _softmax(w: Writer, a: Arguments, out: Shape, name: str) -> Tensor:
    a["self"].keras_axis(a["dim"])
    return w.then(w.ending_in(a["self"], a["dim"]), "Activation", activation=name)


def _dense(w: Writer, x: Any, kernel: Any, bias: Constant | None) -> Tensor:
    """`kernel` is [inputs, outputs]."""
    if not (isinstance(x, Tensor) and isinstance(kernel, Constant) and kernel.array.ndim == 2):
        raise Untranslatable("of two tensors that both depend on the input, as in attention")
    rows = kernel.array if x.feature_order is None else kernel.array[x.feature_order]
    x = w.then(w.ending_in(x, -1), "Dense", [rows, bias], units=rows.shape[1], use_bias=bias is not None)
    return replace(x, feature_order=None)


def _linear(w: Writer, a: Arguments, out: Shape) -> Tensor:
    weight = a["weight"]
    return _dense(
        w, a["input"], replace(weight, array=weight.array.T) if isinstance(weight, Constant) else weight, a["bias"]
    )


def _affine(a: Arguments) -> Arguments:
    return {"epsilon": a["eps"], "scale": a["weight"] is not None, "center": a["bias"] is not None}


def _batch_norm(w: Writer, a: Arguments, out: Shape) -> Tensor:
    if a.get("training") or a["running_mean"] is None:
        raise Untranslatable("with the batch's own statistics. It needs running ones, and evaluation mode")
    weights = [a[key] for key in ("weight", "bias", "running_mean", "running_var")]
    return w.then(w.as_image(a["input"]), "BatchNormalization", weights, **_affine(a))


def _group_norm(w: Writer, a: Arguments, out: Shape) -> Tensor:
    if a.get("use_input_stats") is False:  # an instance norm with running statistics
        return _batch_norm(w, a, out)
    groups = a.get("num_groups") or a.get("group") or out[1]
    return w.then(w.as_image(a["input"]), "GroupNormalization", [a["weight"], a["bias"]], groups=groups, **_affine(a))


def _layer_norm(w: Writer, a: Arguments, out: Shape) -> Tensor:
    x, first = a["input"], len(out) - len(a["normalized_shape"])
    own = [axis for axis in x.axes if axis >= first]
    x = w.arranged(x, (*(axis for axis in x.axes if axis < first), *own))
    weights = [a[key] and a[key].array.transpose([axis - first for axis in own]) for key in ("weight", "bias")]
    return w.then(x, "LayerNormalization", weights, axis=sorted(map(x.keras_axis, own)), **_affine(a))


def _arithmetic(w: Writer, a: Arguments, out: Shape, name: str) -> Tensor:
    x, other = a["self"], a["other"]
    if a.get("alpha", 1) != 1 or a.get("rounding_mode"):
        raise Untranslatable("with alpha or rounding")
    if isinstance(x, Tensor) and isinstance(other, Tensor):
        if name == "Divide" or len(x.shape) != len(other.shape):
            raise Untranslatable("of these two tensors, which both depend on the input")
        axes = max(x, other, key=lambda tensor: np.prod(tensor.shape)).axes
        layers = [w.arranged(tensor, axes).layer for tensor in (x, other)]
        return Tensor(w.description.add(name, layers), out, axes)
    if name in ("Maximum", "Minimum") or (name == "Divide" and isinstance(other, Tensor)):
        raise Untranslatable("with a constant in that place")
    if isinstance(other, Tensor):
        x, other = (w.then(other, "Rescaling", scale=-1) if name == "Subtract" else other), x
        name = "Add" if name == "Subtract" else name
    constant = other if isinstance(other, Constant) else Constant(np.array(other, float), False)
    array = constant.array.reshape((1,) * (len(out) - constant.array.ndim) + constant.array.shape)
    if out != x.shape or len(array) > 1:
        raise Untranslatable("with a constant that is larger than the tensor")
    array = array.transpose(0, *x.axes)[0]
    array = -array if name == "Subtract" else 1 / array if name == "Divide" else array
    operation = "add" if name in ("Add", "Subtract") else "multiply"
    if constant.is_learnt:
        return w.then(x, "Elementwise", [array.ravel()], operation=operation, shape=list(array.shape))
    plain = array.item() if array.size == 1 else array.tolist()
    return w.then(x, "Rescaling", **({"scale": 1, "offset": plain} if operation == "add" else {"scale": plain}))


def _concatenate(w: Writer, a: Arguments, out: Shape) -> Tensor:
    parts = a["tensors"]
    if not all(isinstance(part, Tensor) for part in parts):
        raise Untranslatable("with a constant")
    if len(parts) == 1:
        return parts[0]
    layers = [w.arranged(part, parts[0].axes).layer for part in parts]
    return replace(parts[0], layer=w.description.add("Concatenate", layers, axis=parts[0].keras_axis(a["dim"])))


def _reshape(w: Writer, a: Arguments, out: Shape) -> Tensor:
    x = a["self"]
    if out[:1] != x.shape[:1]:
        raise Untranslatable("in a way that changes the batch")
    if out == x.shape:
        return x
    if len(out) > 2:
        axes = (
            channels_last(len(out))
            if sum(size > 1 for size in out[1:]) < 2 or set(out[2:]) == {1}
            else in_order(len(out))
        )
        x = w.arranged(x, in_order(len(x.shape))) if w.moves_entries(x, in_order(len(x.shape))) else x
        return replace(w.then(x, "Reshape", target_shape=[out[axis] for axis in axes]), axes=axes)
    if len(x.shape) == 2:
        return x  # a single output, squeezed
    last = w.description.layers[x.layer] if x.layer >= 0 else {}
    if a["is_only_reader"] and last.pop("keepdims", False):
        return replace(x, axes=(1,))
    order = None
    if w.moves_entries(x, in_order(len(x.shape))):
        if a["feeds_only_linear"]:  # which then takes its rows in Keras's order
            order = np.arange(out[1]).reshape(x.shape[1:]).transpose([axis - 1 for axis in x.axes]).ravel()
        else:
            x = w.arranged(x, in_order(len(x.shape)))
    return replace(w.then(x, "Flatten"), axes=(1,), feature_order=order)


def _permute(w: Writer, a: Arguments, out: Shape) -> Tensor:
    """It costs no layer: the same Keras tensor is only counted in another way."""
    x, dims = a["self"], [dim % len(out) for dim in a.get("dims", range(len(out)))]
    if "dim0" in a:
        dims[a["dim0"]], dims[a["dim1"]] = dims[a["dim1"]], dims[a["dim0"]]
    if dims[0]:
        raise Untranslatable("in a way that moves the batch")
    return replace(x, axes=tuple(dims.index(axis) for axis in x.axes))


def sliced(w: Writer, x: Tensor, dim: int, bounds: slice) -> Tensor:
    if bounds.indices(x.shape[dim]) == (0, x.shape[dim], 1):
        return x
    slices = [[0, side, 1] for side in x.keras_shape()]
    slices[x.keras_axis(dim) - 1] = list(bounds.indices(x.shape[dim]))
    return w.then(x, "Slice", slices=slices)


def _select(w: Writer, a: Arguments, out: Shape) -> Tensor:
    x, dim = a["self"], a["dim"] % len(a["self"].shape)
    start = a["index"] % x.shape[dim]
    x = replace(sliced(w, x, dim, slice(start, start + 1)), shape=(*x.shape[:dim], 1, *x.shape[dim + 1 :]))
    return _reshape(w, {"self": x, "is_only_reader": False, "feeds_only_linear": False}, out)


def _expand(w: Writer, a: Arguments, out: Shape) -> Tensor:
    x = a["self"]
    if len(out) != len(x.shape):
        raise Untranslatable("to more axes")
    padding = [[0, out[axis] - x.shape[axis]] for axis in x.axes]
    # Sums and products broadcast by themselves.
    return x if a["feeds_only_arithmetic"] else w.then(x, "Padding", padding=padding, mode="edge")


def _adaptive(w: Writer, a: Arguments, out: Shape, is_max: bool) -> Tensor:
    return windows.adaptive_pool(w, a["self"], out, is_max)


def _ranks(*stems: str) -> list[str]:
    return [stem.format(rank) for stem in stems for rank in "123"]


_ARITHMETIC = {
    "add": "Add",
    "sub": "Subtract",
    "mul": "Multiply",
    "div": "Divide",
    "maximum": "Maximum",
    "minimum": "Minimum",
}
OPERATIONS: dict[str, Callable[[Writer, Arguments, Shape], Tensor]] = {
    **{name: partial(_activation, name=activation) for name, activation in ACTIVATIONS.items()},
    **{name: partial(_arithmetic, name=layer) for name, layer in _ARITHMETIC.items()},
    **{prefix + name: partial(_softmax, name=name) for prefix in ("", "_") for name in ("softmax", "log_softmax")},
    **dict.fromkeys(IDLE, lambda w, a, out: a["self"]),
    **dict.fromkeys(DROPOUTS, _dropout),
    **dict.fromkeys(("convolution", *_ranks("conv{}d")), windows.convolution),
    **dict.fromkeys(_ranks("max_pool{}d", "max_pool{}d_with_indices", "avg_pool{}d"), windows.pool),
    **dict.fromkeys(_ranks("adaptive_avg_pool{}d", "_adaptive_avg_pool{}d"), partial(_adaptive, is_max=False)),
    **dict.fromkeys(_ranks("adaptive_max_pool{}d"), partial(_adaptive, is_max=True)),
    **dict.fromkeys(("pad", "constant_pad_nd"), windows.pad),
    **dict.fromkeys(("batch_norm", "_native_batch_norm_legit_no_training"), _batch_norm),
    **dict.fromkeys(("group_norm", "native_group_norm", "instance_norm"), _group_norm),
    **dict.fromkeys(("layer_norm", "native_layer_norm"), _layer_norm),
    **dict.fromkeys(
        ("view", "reshape", "flatten", "unflatten", "squeeze", "unsqueeze", "view_as", "_unsafe_view"), _reshape
    ),
    **dict.fromkeys(("permute", "transpose"), _permute),
    **dict.fromkeys(("expand", "expand_as"), _expand),
    **dict.fromkeys(("cat", "concat", "concatenate"), _concatenate),
    **dict.fromkeys(("amax", "max"), partial(windows.reduction, kind="max")),
    **dict.fromkeys(("matmul", "mm"), lambda w, a, out: _dense(w, a["self"], a.get("other") or a["mat2"], None)),
    "mean": partial(windows.reduction, kind="mean"),
    "sum": partial(windows.reduction, kind="sum"),
    "linear": _linear,
    "addmm": lambda w, a, out: _dense(w, a["mat1"], a["mat2"], a["self"]),
    "rsub": lambda w, a, out: _arithmetic(w, {"self": a["other"], "other": a["self"]}, out, "Subtract"),
    "neg": lambda w, a, out: w.then(a["self"], "Rescaling", scale=-1),
    "slice": lambda w, a, out: sliced(w, a["self"], a["dim"], slice(a["start"], a["end"], a["step"])),
    "select": _select,
    "gelu": lambda w, a, out: _activation(w, a, out, "gelu_tanh" if a["approximate"] == "tanh" else "gelu"),
    "leaky_relu": lambda w, a, out: w.then(a["self"], "LeakyReLU", alpha=a["negative_slope"]),
    "hardtanh": lambda w, a, out: _clamp(w, a["self"], a["min_val"], a["max_val"]),
    "clamp": lambda w, a, out: _clamp(w, a["self"], a["min"], a["max"]),
    "elu": _elu,
    "softplus": _softplus,
    "prelu": _prelu,
}
