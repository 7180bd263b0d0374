"""Which of a forward's calls are linear layers or scalings, their weights as `Affine`s, and others in their place."""

import itertools
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch

from pgdl_measures.networks import folding
from pgdl_measures.networks.base import Affine, Unsupported
from pgdl_measures.networks.torch.watching import Call, Constant, Replacement, tensors_in, with_tensors

_ARITHMETIC = ("add", "sub", "mul", "div", "true")  # as their names start, but for the r of a reflected one
_ADDING_OR_LOOKING_UP = ("add", "sub", "cat", "stack", "embedding", "shift", "item", "where", "norm", "attention")
_ATTENTION = "multi_head_attention_forward"
_RECURRENT = tuple(kind + cell for kind in ("lstm", "gru", "rnn_tanh", "rnn_relu") for cell in ("", "_cell"))
_PRODUCTS = ("matmul", "rmatmul", "mm", "bmm", "addmm", "baddbmm", "einsum", "tensordot", "bilinear", "inner", "mv")


def is_convolution(call: Call) -> bool:
    return call.name.startswith("conv")


def kernels_of(call: Call) -> list[Constant]:
    """A call is a linear layer if it has any."""
    if call.name == "linear" or is_convolution(call):
        return [constant for constant in call.constants if constant.tensor.ndim > 1][:1]
    learnt = [constant for constant in call.constants if constant.origins]
    if call.name in (_ATTENTION, *_RECURRENT):
        return [constant for constant in learnt if constant.tensor.ndim == 2]
    return [own for own in learnt if call.name in _PRODUCTS and own.tensor.ndim and not _is_a_bias(own, call)]


def _is_a_bias(constant: Constant, call: Call) -> bool:
    if call.name in _PRODUCTS:  # in which a vector is the kernel of one output
        return constant.place == {"addmm": 0, "baddbmm": 0, "bilinear": 3}.get(call.name)
    return constant.tensor.ndim == 1 and constant.tensor.is_floating_point()


def has_a_fixed_matrix(call: Call) -> bool:
    return call.name in _PRODUCTS and any(own.tensor.ndim == 2 and not own.origins for own in call.constants)


def other_kernels_of(call: Call) -> list[Constant]:
    """Matrices of weights outside a linear layer, unless they are only added or looked up, as one of positions is."""
    learnt = [] if kernels_of(call) else [own for own in call.constants if own.origins]
    found = [own for own in learnt if own.tensor.squeeze().ndim > 1 or call.name == "linear"]
    sizes = (pair for own in found for pair in zip(call.inputs[0][1].shape[::-1], own.tensor.shape[::-1], strict=False))
    is_spread = _is_arithmetic(call) and any(given == 1 < size for given, size in sizes)  # as in x[:, None] - W
    return found if is_spread or not any(word in call.name for word in _ADDING_OR_LOOKING_UP) else []


def require_no_other_kernels(call: Call, summed_to: Sequence[int] | None = None) -> None:
    """`summed_to` is one example's shape, if a sum follows. A vector whose axis is gone then was a kernel."""
    found = other_kernels_of(call)
    if summed_to is not None:
        found += [own for own in call.constants if own.origins and own.tensor.numel() not in (1, *summed_to)]
    if found:
        name = min(found[0].origins)
        raise Unsupported(f"this measure looks at linear layers, and the model uses {name} in {call.name}")


def _is_arithmetic(call: Call) -> bool:
    return call.name.removeprefix("r").startswith(_ARITHMETIC)


def channel_axis(call: Call) -> int:
    """Of a linear layer's output, counted from the end."""
    is_first = call.name in ("matmul", "mm", "addmm") and call.inputs[0][1].ndim > 1
    is_first = is_first and call.args[-1] is call.inputs[0][1]
    return 1 - call.inputs[0][1].ndim if is_convolution(call) else -1 - is_first


class Linear(NamedTuple):
    uses: list[Call]  # several for a shared layer
    flattened: tuple[int, ...]  # the shape that its input had, if that was flattened with its channels first

    def views(self, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Of its kernels, each with its outputs last, and its other axes in Keras's order."""
        call = self.uses[0]
        if call.name in _PRODUCTS:
            return [np.moveaxis(own.reshape(*self.flattened, -1), 0, -2) if self.flattened else own for own in arrays]
        if call.name == _ATTENTION and len(arrays) == 2:  # the queries', keys' and values' are one
            arrays = [*np.split(arrays[0], 3), arrays[1]]
        if self.flattened:
            arrays = [array.reshape(-1, *self.flattened) for array in arrays]
        return [np.moveaxis(array, (0, 1), (-1, -2)) for array in arrays]


def linear_piece(call: Call, flattened: tuple[int, ...]) -> folding.Piece:
    kernels, outputs = kernels_of(call), folding.UNKNOWN if call.name in _PRODUCTS else ""
    if "transpose" in call.name or (call.name == "convolution" and call.args[6]):
        outputs = folding.ROWS
    elif call.name == "linear" or is_convolution(call) or _is_last(kernels[0], call):
        outputs = folding.COLUMNS
    linear = Linear([call], flattened if outputs == folding.COLUMNS else ())
    views = linear.views([_array(kernel.tensor) for kernel in kernels])
    matrices, window = [view.reshape(-1, view.shape[-1]) for view in views], views[0].shape[:-2] * is_convolution(call)
    biases = [_array(own.tensor).ravel() for own in _biases_of(call)]
    affine = Affine(linear, None, matrices, biases, _groups(call), window)
    return folding.Piece(affine, _identity(kernels), channel_axis(call), outputs=outputs)


def _is_last(kernel: Constant, call: Call) -> bool:
    return call.name in ("matmul", "mm", "addmm") and kernel.tensor.ndim == 2 and kernel.tensor is call.args[-1]


def scaling_of(call: Call, batch_axis: int, follows_a_layer: bool) -> folding.Piece | None:
    """If the call only scales and shifts its one input, channel by channel, as its own answers show."""
    given, is_norm = call.inputs[0][1], call.name in ("batch_norm", "instance_norm")
    if len(call.inputs) > 1 or not given.is_floating_point() or kernels_of(call):
        return None
    if not (is_norm or _is_arithmetic(call)):
        return None
    arrays = {own.tensor: _array(own.tensor) for own in call.constants}
    if follows_a_layer:  # whose bias may have been expanded
        arrays |= {own.tensor: _without_repeats(arrays[own.tensor]) for own in call.constants if own.origins}
    axes = {axis for own in arrays.values() for axis in range(-own.ndim, 0) if own.shape[axis] > 1}
    axes = {1 - given.ndim} if is_norm else axes
    if batch_axis - given.ndim in axes or min(axes, default=0) < -given.ndim:
        return None
    # With a further axis in front, since the first may be that of the channels.
    shape = [2, *(size if axis in axes else min(size, 2) for axis, size in enumerate(given.shape, -given.ndim))]

    def applied(values: np.ndarray) -> torch.Tensor:
        arguments = call.args, call.kwargs
        args, kwargs = with_tensors(arguments, lambda own: torch.tensor(values if own is given else arrays[own]))
        return call.function(*args, **kwargs)

    try:
        found = folding.scale_and_shift(applied, shape[is_norm:], axes)
    except (RuntimeError, ValueError):  # it broadcasts the input, or needs statistics of it
        return None
    key = _identity([own for own in call.constants if own.origins]) or None
    return None if found is None else folding.scaling_piece(call, found[0], found[1], key, is_norm)


def _without_repeats(array: np.ndarray) -> np.ndarray:
    for axis in range(array.ndim) if array.squeeze().ndim > 1 else ():
        array = array if np.ptp(array, axis=axis).any() else array.take([0], axis)
    return array


def replacements(maps: Sequence[Affine]) -> dict[tuple[int, str], Replacement]:
    """The module's own weights are never touched: each call just gets other arguments."""
    found: dict[tuple[int, str], Replacement] = {}
    for affine in maps:
        linear, has_a_bias = affine.layer, affine.layer and _biases_of(affine.layer.uses[0])
        if linear is not None:
            arrays = [np.empty(kernel.tensor.shape, np.float32) for kernel in kernels_of(linear.uses[0])]
            for view, matrix in zip(linear.views(arrays), affine.kernels, strict=True):
                view[...] = matrix.reshape(view.shape)
            for call in linear.uses:
                pairs = zip([*kernels_of(call), *_biases_of(call)], [*arrays, *affine.biases], strict=False)
                tensors = {own.place: torch.as_tensor(array).to(own.tensor).view_as(own.tensor) for own, array in pairs}
                found[call.number, call.name] = partial(_with_other_tensors, tensors)
        for call, scale, shift in folding.scalings_for(affine, bool(has_a_bias)):
            place = min(set(range(len(call.constants) + 1)) - {own.place for own in call.constants})
            found[call.number, call.name] = partial(_scaled, place, scale, shift)
    return found


def _with_other_tensors(others: dict[int, torch.Tensor], function: Any, args: Any, kwargs: Any) -> Any:
    indices = itertools.count()
    args, kwargs = with_tensors((args, kwargs), lambda tensor: others.get(next(indices), tensor))
    return function(*args, **kwargs)


def _scaled(place: int, scale: np.ndarray, shift: np.ndarray, function: Any, args: Any, kwargs: Any) -> torch.Tensor:
    given = list(tensors_in((args, kwargs)))[place]
    return torch.addcmul(torch.as_tensor(shift).to(given), given, torch.as_tensor(scale).to(given))


def _biases_of(call: Call) -> list[Constant]:
    return [own for own in call.constants if _is_a_bias(own, call)]


def _identity(weights: Sequence[Constant]) -> tuple[Any, ...]:
    """Equal for two calls with the same weights, even if those are computed anew for each."""
    return tuple((own.origins, own.tensor.shape, _array(own.tensor).sum()) for own in weights)


def _groups(call: Call) -> int:
    if not is_convolution(call):
        return 1
    place = 8 if call.name == "convolution" else 6
    return call.args[place] if len(call.args) > place else call.kwargs.get("groups", 1)


def _array(tensor: torch.Tensor) -> np.ndarray:
    return tensor.detach().cpu().double().contiguous().numpy()
