"""Which of a forward's calls are linear layers, their kernels in `Affine`'s layout, and others in their place."""

import itertools
from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F

from pgdl_measures.networks.base import Affine
from pgdl_measures.networks.torch.watching import Call, Constant, Replacement, with_tensors

_ATTENTION = "multi_head_attention_forward"
_RECURRENT = tuple(kind + cell for kind in ("lstm", "gru", "rnn_tanh", "rnn_relu") for cell in ("", "_cell"))
_PRODUCTS = ("matmul", "rmatmul", "mm", "bmm", "addmm", "baddbmm", "einsum", "tensordot", "bilinear")


def is_convolution(call: Call) -> bool:
    return call.name.startswith("conv")


def kernels_of(call: Call) -> list[Constant]:
    """A call is a linear layer if it has any."""
    if call.name == "linear" or is_convolution(call):
        return [constant for constant in call.constants if constant.tensor.ndim > 1][:1]
    learnt = [constant for constant in call.constants if constant.origins]
    if call.name in (_ATTENTION, *_RECURRENT):
        return [constant for constant in learnt if constant.tensor.ndim == 2]
    return [constant for constant in learnt if constant.tensor.ndim > 1] if call.name in _PRODUCTS else []


def is_batch_norm(call: Call) -> bool:
    return call.name == "batch_norm" and _norm_arguments(call)["running_var"] is not None


class Linear(NamedTuple):
    calls: list[Call]  # several for a shared layer
    flattened: tuple[int, ...]  # the shape that its input had, if that was flattened with its channels first

    def views(self, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Of its kernels, each with its outputs last, and its other axes in Keras's order."""
        call = self.calls[0]
        if call.name in _PRODUCTS:
            return list(arrays)
        if call.name == _ATTENTION and len(arrays) == 2:  # the queries', keys' and values' are one
            arrays = [*np.split(arrays[0], 3), arrays[1]]
        if self.flattened:
            arrays = [array.reshape(-1, *self.flattened) for array in arrays]
        return [np.moveaxis(array, (0, 1), (-1, -2)) for array in arrays]


class Use(NamedTuple):
    """A linear layer's or a batch norm's place in the graph."""

    call: Call
    flattened: tuple[int, ...] = ()
    follows: Call | None = None  # for a batch norm: the call whose output only it reads, channel by channel


def affine_maps(uses: Sequence[Use], fold: bool) -> list[Affine]:
    keys = {use.call: _identity(use.call) for use in uses}
    counts, found = Counter(keys.values()), dict[Any, Affine]()
    for call, flattened, follows in uses:
        if (key := keys[call]) in found:
            (found[key].norm or found[key].layer.calls).append(call)
        elif not is_batch_norm(call):
            linear = Linear([call], flattened if call.name == "linear" else ())
            views = linear.views([_array(kernel.tensor) for kernel in kernels_of(call)])
            matrices = [view.reshape(-1, view.shape[-1]) for view in views]
            biases = [_array(bias.tensor) for bias in _biases_of(call)]
            window = views[0].shape[:-2] if is_convolution(call) else ()
            found[key] = Affine(linear, None, matrices, biases, _groups(call), window)
        elif fold and follows in keys and _can_take_a_norm(follows) and counts[key] == counts[keys[follows]] == 1:
            before, (scale, shift) = found[keys[follows]], _scale_and_shift(call)
            kernel, bias = before.kernels[0] * scale, sum(before.biases) * scale + shift
            found[keys[follows]] = before._replace(norm=[call], kernels=[kernel], biases=[bias])
        else:
            scale, shift = _scale_and_shift(call)
            found[key] = Affine(None, [call], [scale], [shift])
    return list(found.values())


def replacements(maps: Sequence[Affine]) -> dict[tuple[int, str], Replacement]:
    """The module's own weights are never touched: each call just gets other arguments."""
    found: dict[tuple[int, str], Replacement] = {}
    for linear, norm, kernels, biases, *_ in maps:
        if linear is not None:
            arrays = [np.empty(kernel.tensor.shape, np.float32) for kernel in kernels_of(linear.calls[0])]
            for view, matrix in zip(linear.views(arrays), kernels, strict=True):
                view[...] = matrix.reshape(view.shape)
            for call in linear.calls:
                own = _biases_of(call)
                given = [*arrays, *([np.zeros(bias.tensor.shape) for bias in own] if norm else biases)]
                pairs = zip([*kernels_of(call), *own], given, strict=True)
                tensors = {constant.place: torch.as_tensor(array).to(constant.tensor) for constant, array in pairs}
                found[call.number, call.name] = partial(_with_other_tensors, tensors)
        for call in norm or ():
            found[call.number, call.name] = partial(_scaled, kernels[0] if linear is None else np.ones(1), biases[0])
    return found


def _with_other_tensors(others: dict[int, torch.Tensor], function: Any, args: Any, kwargs: Any) -> Any:
    indices = itertools.count()
    args, kwargs = with_tensors((args, kwargs), lambda tensor: others.get(next(indices), tensor))
    return function(*args, **kwargs)


def _scaled(scale: np.ndarray, shift: np.ndarray, function: Any, args: Any, kwargs: Any) -> torch.Tensor:
    factor, offset = (
        torch.as_tensor(array).to(args[0]).view(-1, *[1] * (args[0].ndim - 2)) for array in (scale, shift)
    )
    return torch.addcmul(offset, args[0], factor)


def _biases_of(call: Call) -> list[Constant]:
    return [own for own in call.constants if own.tensor.ndim == 1 and own.tensor.is_floating_point()]


def _identity(call: Call) -> Any:
    """Equal for two calls with the same weights, even if those are computed anew for each."""
    weights = call.constants if is_batch_norm(call) else kernels_of(call)
    return tuple((own.origins, own.tensor.shape, _array(own.tensor).sum()) for own in weights)


def _can_take_a_norm(call: Call) -> bool:
    return call.name in ("linear", "conv1d", "conv2d", "conv3d")


def _groups(call: Call) -> int:
    if not is_convolution(call):
        return 1
    place = 8 if call.name == "convolution" else 6
    return call.args[place] if len(call.args) > place else call.kwargs.get("groups", 1)


def _norm_arguments(call: Call) -> dict[str, Any]:
    statistics, affine = ("running_mean", "running_var"), ("weight", "bias")
    names = (*statistics, *affine) if call.function is F.batch_norm else (*affine, *statistics)
    return dict(zip((*names, "training", "momentum", "eps"), call.args[1:], strict=False)) | call.kwargs


def _scale_and_shift(call: Call) -> tuple[np.ndarray, np.ndarray]:
    given = _norm_arguments(call)
    weight, bias = (
        default if given[key] is None else _array(given[key]) for key, default in (("weight", 1), ("bias", 0))
    )
    scale = weight / np.sqrt(_array(given["running_var"]) + given["eps"])
    return scale, bias - _array(given["running_mean"]) * scale


def _array(tensor: torch.Tensor) -> np.ndarray:
    return tensor.detach().cpu().double().contiguous().numpy()
