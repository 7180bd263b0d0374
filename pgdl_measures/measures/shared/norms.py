"""What the norm-based bounds are made of: the layers' norms, the path norm, and the margins."""

from __future__ import annotations

import itertools
from typing import Any, NamedTuple, Sequence

import numpy as np

from pgdl_measures import opened
from pgdl_measures.data.examples import TrainingSet
from pgdl_measures.networks.base import Affine, Network, margins, require_unshifted
from pgdl_measures.sampling import per_task, stored

TINY = 1e-30  # for a dead layer

_LARGEST_FOR_A_WHOLE_SVD = 96  # above it, Lanczos finds the top singular value sooner


class Matrix(NamedTuple):
    """One kernel. Channels that never mix form blocks of their own; for a batch norm alone, each channel does."""

    blocks: np.ndarray  # [blocks, inputs, outputs]
    window: tuple[int, ...] = ()

    def minus(self, other: Matrix) -> Matrix:
        return self._replace(blocks=self.blocks - other.blocks)


def matrices_of(maps: Sequence[Affine]) -> list[Matrix]:
    found = []
    for affine in maps:
        first, *others = affine.kernels
        if affine.layer is None:
            found.append(Matrix(first.reshape(-1, 1, 1)))
        else:
            found.append(Matrix(np.stack(np.split(first, affine.groups, axis=1)), affine.window))
            found += [Matrix(kernel[None]) for kernel in others]
    return found


def spectral_norm(matrix: Matrix) -> float:
    """A convolution counts as a matrix with a column per filter."""
    return _largest_singular_value(matrix.blocks)


def operator_norm(matrix: Matrix, sides: Sequence[int]) -> float:
    """Of a circular convolution with stride 1 over so many places (Sedghi et al., arXiv 1805.10408).

    The Fourier transform turns it into one small matrix per frequency.
    """
    places = np.array(list(np.ndindex(*matrix.window)))
    if len(places) == 1:
        return spectral_norm(matrix)
    blocks = matrix.blocks.reshape(len(matrix.blocks), len(places), -1, matrix.blocks.shape[-1])
    # A real kernel has the same singular values at a frequency and at its negative.
    steps = [np.arange(side) / side for side in sides[:-1]] + [np.arange(sides[-1] // 2 + 1) / sides[-1]]
    phases = np.exp(-2j * np.pi * np.array(list(itertools.product(*steps))) @ places.T)
    return max(
        _largest_singular_value(np.tensordot(own.real, blocks, (0, 1)) + 1j * np.tensordot(own.imag, blocks, (0, 1)))
        for own in phases
    )


def _largest_singular_value(blocks: np.ndarray) -> float:
    if min(blocks.shape[1:]) <= _LARGEST_FOR_A_WHOLE_SVD or not (
        blocks.any(axis=(1, 2)).all() and np.isfinite(blocks).all()
    ):
        return float(np.linalg.norm(blocks, 2, axis=(1, 2)).max())
    from scipy.sparse.linalg import svds

    start = np.random.RandomState(0).standard_normal(min(blocks.shape[1:])).astype(blocks.dtype)
    return max(float(svds(block, 1, tol=1e-4, v0=start, return_singular_vectors=False)[0]) for block in blocks)


def squared_path_norm(model: Any, dataset: Any) -> float:
    """The sum of the logits for ones at the first layer, once every kernel and bias is squared."""
    network, examples = opened(model, dataset, for_mixing=True)
    require_unshifted(network)
    maps = network.affine_maps()
    squared = [own._replace(kernels=[k**2 for k in own.kernels], biases=[b**2 for b in own.biases]) for own in maps]
    with network.other_weights(from_ones=True) as logits_with:
        return float(np.sum(logits_with(squared, examples.ones())))


def training_margins(network: Network, training: TrainingSet, count: int, seed: int) -> np.ndarray:
    inputs, labels = _examples(training, count, seed)
    return margins(network.logits(inputs), labels)


@per_task
def _examples(training: TrainingSet, count: int, seed: int) -> tuple[Any, np.ndarray]:
    inputs, labels = stored(training, training.sample_indices(count, seed))
    return training.kept(inputs)[0], labels
