"""Folds scalings into the linear layer before them. A scaling is a batch norm, or a scale or a bias applied by hand."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from pgdl_measures.networks.base import Affine
from pgdl_measures.networks.layers import Layer, next_bottleneck

# Where a kernel has its output channels. UNKNOWN ones take only what scales all channels alike.
COLUMNS, ROWS, UNKNOWN = "columns", "rows", "unknown"

_FAR = 1024  # from 0, so that the rounding of a shift hardly changes the scale


class Scaling(NamedTuple):
    step: Any  # the framework's layer or call
    shape: tuple[int, ...]  # in which its scale and shift broadcast


class Piece(NamedTuple):
    """A linear layer or a scaling. Axes count from the end, and are None if all entries are scaled alike."""

    affine: Affine
    key: Any  # equal for two uses of the same weights, and None without weights
    axis: int | None  # of the channels in its output
    read_axis: int | None = None  # that axis in the output of the step before
    outputs: str = ""  # of a linear layer into which scalings can fold
    is_batch_norm: bool = False


def scaling_piece(step: Any, scale: np.ndarray, shift: np.ndarray, key: Any, is_batch_norm: bool) -> Piece | None:
    """The arrays broadcast against the step's input. None if it has no weights and changes nothing."""
    if key is None and np.allclose(scale, 1) and not np.any(shift):
        return None
    affine, axis = Affine(None, [[Scaling(step, scale.shape)]], [scale.ravel()], [shift.ravel()]), -scale.ndim or None
    return Piece(affine, key, axis, axis, "", is_batch_norm)


def scale_and_shift(function: Callable[[np.ndarray], Any], shape: Sequence[int], axes: Any = None) -> Any:
    """If that is all that the function does to such a batch, and along one axis at most. Else None."""
    probe = np.random.RandomState(0).normal(0, 100, shape)
    shift, far, found = (np.asarray(function(own), np.float64) for own in (0 * probe, 0 * probe + _FAR, probe))
    if found.shape != probe.shape or not np.isfinite([shift, far, found]).all():
        return None
    pair, every = np.stack([(far - shift) / _FAR, shift]), range(-len(shape), 0)
    axes = [axis for axis in every if np.ptp(pair, axis=axis).any()] if axes is None else list(axes)
    is_affine = np.allclose(found - shift, pair[0] * probe, 1e-4, 1e-4 * np.abs(shift).max())
    if not is_affine or len(axes) > 1 or every[0] in axes:
        return None
    return pair[
        (..., *(slice(None) if [axis] == axes else slice(1) if axes and axis > axes[0] else 0 for axis in every))
    ]


def is_a_factor(piece: Piece | None) -> bool:
    """One number for all entries, which is no weight."""
    return piece is not None and piece.key is None and piece.axis is None


def is_a_part(piece: Piece | None, earlier: Piece | None, linear_axis: int | None) -> bool:
    """Of the layer before it: a bias or a plain factor after a linear one, or scales and shifts by hand in a row."""
    if piece is None or piece.is_batch_norm or (earlier and earlier.is_batch_norm):
        return False
    is_bias = piece.read_axis == linear_axis and np.allclose(piece.affine.kernels[0], 1)
    return bool(earlier or (linear_axis and (piece.axis is None or is_bias)))


def affine_maps(layers: Sequence[Layer], pieces: Sequence[Sequence[Piece | None]], fold: bool) -> list[Affine]:
    """`pieces` has what each layer consists of, in order, with None for anything else that computes."""
    norms = Counter(own.key for several in pieces for own in several if own and own.is_batch_norm)
    shared = {key for key, count in norms.items() if count > 1}
    chains = _chains(layers, pieces, lambda first, own: own.key not in shared)
    # A shared layer takes in only what follows each of its uses, and no batch norm, which each use has for itself.
    uses = Counter(chain[0].key for chain in chains)
    alike = Counter(_identity(chain) for chain in chains if not any(own.is_batch_norm for own in chain[1:]))
    apart = {chain[0].key for chain in chains if uses[chain[0].key] not in (1, alike[_identity(chain)])} - {None}
    apart |= {chain[0].key for chain in chains if chain[0].affine.layer and not fold}
    found: dict[Any, Affine] = {}
    for chain in _chains(layers, pieces, lambda first, own: own.key not in shared and first.key not in apart):
        affine, key = _folded(chain), chain[0].key or object()
        if key in found:
            calls = affine.layer and affine.layer._replace(uses=found[key].layer.uses + affine.layer.uses)
            affine = affine._replace(layer=calls, norm=(found[key].norm or []) + (affine.norm or []))
        found[key] = affine
    return list(found.values())


def _chains(
    layers: Sequence[Layer], pieces: Sequence[Sequence[Piece | None]], may_fold: Callable[[Piece, Piece], bool]
) -> list[list[Piece]]:
    readers = Counter(source for layer in layers for source in layer.sources)
    chains: list[list[Piece]] = []
    ending_at: dict[int, Any] = {}
    for position, (layer, several) in enumerate(zip(layers, pieces), 1):
        source = layer.sources[0]
        chain = ending_at.get(source) if len(layer.sources) == readers[source] == 1 else None
        # A constant is a layer only on the trunk, and not where it averages branches.
        is_plain = source and len(layers[source - 1].sources) == 1
        for own in several:
            if own and chain and _can_follow(chain, own) and may_fold(chain[0], own):
                chain.append(own)
            elif own and (own.key or (chains and is_plain and next_bottleneck(layers, position) == position)):
                chains.append([own])
                chain = chains[-1]
            else:
                chain = None
        ending_at[position] = chain if several else None
    return chains


def _can_follow(chain: Sequence[Piece], own: Piece) -> bool:
    first, axes = chain[0], [piece.axis for piece in chain if piece.axis is not None]
    if own.affine.layer or (own.is_batch_norm and any(piece.is_batch_norm for piece in chain)):
        return False
    is_uniform = np.allclose(own.affine.kernels[0], own.affine.kernels[0][0])
    can_take = not first.affine.layer or first.outputs in (COLUMNS, ROWS) or (first.outputs == UNKNOWN and is_uniform)
    return bool(can_take and (own.axis is None or axes[-1:] in ([], [own.read_axis])))


def _identity(chain: Sequence[Piece]) -> tuple[Any, ...]:
    return (chain[0].key, *(np.array(own.affine.kernels + own.affine.biases, "f").tobytes() for own in chain[1:]))


def _folded(chain: Sequence[Piece]) -> Affine:
    affine = chain[0].affine
    for own in chain[1:]:
        (scale,), (shift,), kernel = own.affine.kernels, own.affine.biases, affine.kernels[-1]
        factors = scale[:1] if chain[0].outputs == UNKNOWN else scale
        if chain[0].outputs == ROWS and len(factors) > 1:  # a transposed convolution's rows end in a group's outputs
            factors = np.repeat(scale.reshape(affine.groups, -1).T, kernel.shape[1] // affine.groups, axis=1)
            factors = np.tile(factors, (len(kernel) // len(factors), 1))
        biases = [sum(affine.biases) * scale + shift] if affine.biases or shift.any() or own.is_batch_norm else []
        norm = [(affine.norm or [[]])[0] + own.affine.norm[0]]
        affine = affine._replace(norm=norm, kernels=[*affine.kernels[:-1], kernel * factors], biases=biases)
    return affine


def scalings_for(affine: Affine, layer_has_a_bias: bool) -> Iterator[tuple[Any, ...]]:
    """What each step must scale and shift by, to apply an altered map. In each use, one does all that is left to do."""
    for scalings in affine.norm or ():
        widest = max(scalings, key=lambda own: len(own.shape)) if affine.biases and not layer_has_a_bias else None
        for own in scalings:
            scale = affine.kernels[0] if own is widest and affine.layer is None else np.ones(1)
            shift = affine.biases[0] if own is widest else np.zeros(1)
            yield (own.step, *(array.reshape(own.shape if array.size > 1 else ()) for array in (scale, shift)))


def end_of_preprocessing(layers: Sequence[Layer], has_weights: Sequence[bool], pads: Sequence[bool]) -> int:
    """The last position before any weights that no branch bypasses, and that is no padding."""
    first = next((index for index, own in enumerate(has_weights) if own), 0)
    ends = (own for own in range(1, first + 1) if not pads[own - 1] and next_bottleneck(layers, own) == own)
    return max(ends, default=0)
