"""The classical measures of Jiang et al. (arXiv 1912.02178), as Dziugaite et al. name them (arXiv 2010.11924).

The numbers in the comments are those of Jiang et al.'s equations. Batch norm is folded into the layer before it.
"""

from __future__ import annotations

import warnings
from typing import Any, Callable, Sequence

import numpy as np

from pgdl_measures import opened
from pgdl_measures.measures.shared.flatness import tolerated_sigma
from pgdl_measures.measures.shared.norms import (
    TINY,
    Matrix,
    matrices_of,
    operator_norm,
    spectral_norm,
    squared_path_norm,
    training_margins,
)
from pgdl_measures.networks.base import Unsupported
from pgdl_measures.sampling import require

_EPSILON = 1e-3  # the least noise on a weight, in the magnitude-aware bounds


def complexity(
    model: Any,
    dataset: Any,
    margin_examples: int = 5000,
    draws: int = 10,
    examples: int = 256,
    largest_side: int = 32,
    seed: int = 0,
) -> dict[str, float]:
    """`draws` and `examples` are those of pac_bayes_flatness. `largest_side` bounds the image in the exact norms."""
    require(largest_side >= 1, "largest_side must be 1 or more")
    network, training = opened(model, dataset)
    weights, size = matrices_of(network.affine_maps()), len(training.labels)
    try:
        moves = [own.minus(start) for own, start in zip(weights, matrices_of(network.affine_maps(initial=True)))]
    except Unsupported as reason:
        moves = []
        warnings.warn(f"classical leaves out the measures of distance from initialization: {reason}.", stacklevel=1)
    margins = np.sort(training_margins(network, training, margin_examples, seed))
    margin = max(float(margins[max(len(margins) // 10 - 1, 0)]) ** 2, TINY)  # squared, as all norms below are
    sigma = tolerated_sigma(network, training, 0.1, draws, examples, seed)
    sigma_mag = tolerated_sigma(network, training, 0.1, draws, examples, seed, _by_magnitude)

    def exact_norm(matrix: Matrix) -> float:
        places = training.shape[:-1]
        sides = places if len(places) == len(matrix.window) else [largest_side] * len(matrix.window)
        return operator_norm(matrix, [min(side, largest_side) for side in sides])

    found = {
        "params": sum(matrix.blocks.size for matrix in weights),  # 20
        "inverse_margin": 1 / margin,  # 22
        **_frobenius(weights, moves, margin),
        **_spectral(weights, moves, margin, spectral_norm),
        **{f"{name}_fft": value for name, value in _spectral(weights, moves, margin, exact_norm).items()},
        **_path(network, training, margin),
        **_pac_bayes(weights, moves, size, sigma, sigma_mag),
    }
    # Each stands for a bound of the form sqrt(measure / examples).
    return {
        name: float(
            (value - np.log(size)) / 2 if name.startswith("log_") else np.sign(value) * np.sqrt(abs(value) / size)
        )
        for name, value in found.items()
    }


def _by_magnitude(sigma: float, weights: np.ndarray) -> np.ndarray:
    return np.sqrt(sigma**2 * weights**2 + _EPSILON**2)


def _squares(matrices: Sequence[Matrix]) -> np.ndarray:
    return np.array([np.sum(matrix.blocks**2) for matrix in matrices])


def _products_and_sums(kind: str, norms: np.ndarray, margin: float) -> dict[str, float]:
    """A sum is the smallest that rescaling the layers can make it: the depth times their geometric mean."""
    depth, product = len(norms), np.log(np.maximum(norms, TINY)).sum()
    return {
        f"log_prod_of_{kind}": product,  # 32, 37
        f"log_prod_of_{kind}_over_margin": product - np.log(margin),  # 31, 36
        f"log_sum_of_{kind}": np.log(depth) + product / depth,  # 35, 39
        f"log_sum_of_{kind}_over_margin": np.log(depth) + (product - np.log(margin)) / depth,  # 34, 38
    }


def _frobenius(weights: Sequence[Matrix], moves: Sequence[Matrix], margin: float) -> dict[str, float]:
    norms, distances = _squares(weights), _squares(moves)
    found = {**_products_and_sums("fro", norms, margin), "param_norm": norms.sum(), "l2": np.sqrt(norms.sum())}  # 42
    if moves:
        found.update(fro_dist=distances.sum(), l2_dist=np.sqrt(distances.sum()))  # 40
    return found


def _spectral(
    weights: Sequence[Matrix], moves: Sequence[Matrix], margin: float, norm: Callable[[Matrix], float]
) -> dict[str, float]:
    norms = np.maximum([norm(matrix) ** 2 for matrix in weights], TINY)
    found = _products_and_sums("spec", norms, margin)

    def main_term(matrices: Sequence[Matrix]) -> float:
        return found["log_prod_of_spec_over_margin"] + np.log(max(np.sum(_squares(matrices) / norms), TINY))

    found.update(fro_over_spec=np.sum(_squares(weights) / norms), log_spec_orig_main=main_term(weights))  # 33, 30
    if moves:
        found.update(log_spec_init_main=main_term(moves), dist_spec_init=sum(norm(own) ** 2 for own in moves))  # 29, 41
    return found


def _path(network: Any, training: Any, margin: float) -> dict[str, float]:
    try:
        total = squared_path_norm(network, training)
        if not np.isfinite(total):
            raise Unsupported("it is beyond the range of float32")
    except Unsupported as reason:
        warnings.warn(f"classical leaves out the path norm: {reason}.", stacklevel=1)
        return {}
    return {"path_norm": total, "path_norm_over_margin": total / margin}  # 44, 43


def _pac_bayes(
    weights: Sequence[Matrix], moves: Sequence[Matrix], size: int, sigma: float, sigma_mag: float
) -> dict[str, float]:
    def bound(centre: Sequence[Matrix]) -> float:
        return _squares(centre).sum() / (4 * sigma**2) + np.log(size / sigma) + 10

    def magnitude_aware_bound(centre: Sequence[Matrix]) -> float:
        prior = _EPSILON**2 + (sigma_mag**2 + 1) * _squares(centre).sum() / sum(own.blocks.size for own in centre)
        divergence = sum(np.log(prior / _by_magnitude(sigma_mag, own.blocks) ** 2).sum() for own in moves)
        return divergence / 4 + np.log(size / sigma_mag) + 10

    found = {
        "pacbayes_orig": bound(weights),
        "pacbayes_flatness": sigma**-2,
        "pacbayes_mag_flatness": sigma_mag**-2,
    }  # 49, 53, 61
    if moves:
        found["pacbayes_init"] = bound(moves)  # 48
        found["pacbayes_mag_init"] = magnitude_aware_bound(moves)  # 56
        found["pacbayes_mag_orig"] = magnitude_aware_bound(weights)  # 57
    return found
