"""The power-law exponent of the layers' spectra (Martin, Peng and Mahoney, arXiv 2002.06716), as in WeightWatcher."""

from __future__ import annotations

from typing import Any, Iterator

import numpy as np

from pgdl_measures import opened
from pgdl_measures.networks.base import Affine, Unsupported

_ZERO = 1e-5  # a smaller eigenvalue counts as none
_LEAST_EIGENVALUES = 8
_FEW_EIGENVALUES = 20  # with fewer, the exponent is corrected for bias, and a tail must be long


def complexity(model: Any, dataset: Any, seed: int = 0) -> dict[str, float]:
    """Both are means over the layers. The weighted one multiplies each exponent by log10 of the largest eigenvalue."""
    maps = opened(model, dataset)[0].affine_maps(fold=False)
    spectra = [own for affine in maps if affine.layer is not None for own in _spectra(affine)]
    fits = [(_exponent(own), own[-1]) for own in spectra if len(np.unique(own)) >= _LEAST_EIGENVALUES]
    if not fits:
        raise Unsupported(f"this measure needs a layer with {_LEAST_EIGENVALUES} or more distinct eigenvalues")
    exponents, largest = np.array(fits).T
    return {"alpha": float(exponents.mean()), "alpha_weighted": float(np.mean(exponents * np.log10(largest)))}


def _spectra(affine: Affine) -> Iterator[np.ndarray]:
    """The sorted eigenvalues of W'W. A convolution has a matrix W for each place in its window, and pools them."""
    for index, kernel in enumerate(affine.kernels):
        window = affine.window if index == 0 else ()
        places = int(np.prod(window))
        singular = np.linalg.svd(kernel.reshape(places, -1, kernel.shape[-1]), compute_uv=False)
        eigenvalues = np.sort(singular.ravel() ** 2) * (0.5 if window else 1)  # WeightWatcher's scale
        yield eigenvalues[eigenvalues > _ZERO]


def _exponent(eigenvalues: np.ndarray) -> float:
    """By maximum likelihood, on the tail that a power law fits best (Clauset et al., arXiv 0706.1062)."""
    logs, are_few = np.log(eigenvalues), len(eigenvalues) < _FEW_EIGENVALUES
    fits = []
    for start in range(len(logs) + 1 - (_LEAST_EIGENVALUES if are_few else 2)):
        tail = logs[start:] - logs[start]
        if tail[-1] > 0:
            rate = (len(tail) - are_few) / tail.sum()
            distance = np.abs(1 - np.exp(-rate * tail) - np.arange(len(tail)) / len(tail)).max()
            fits.append((distance, 1 + rate))
    return min(fits)[1]
