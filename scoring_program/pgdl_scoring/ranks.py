"""Companions to the official score that can tell a measure from its negation. Arrays are [models]."""

import numpy as np

from .kendall import Kendall


def kendall_tau(gaps: np.ndarray, values: np.ndarray) -> float | None:
    """Tau-b. None for a constant measure."""
    is_constant = (gaps == gaps[0]).all() or (values == values[0]).all()
    return None if is_constant else float(Kendall().scores(gaps, values))


def neighbours(codes: np.ndarray, hyperparameter: int) -> np.ndarray:
    """[models, models]: the pairs that differ in this hyperparameter alone."""
    rest, own = (
        np.unique(np.delete(codes, hyperparameter, axis=1), axis=0, return_inverse=True)[1].ravel(),
        codes[:, hyperparameter],
    )
    return (rest[:, None] == rest) & (own[:, None] != own)


def granulated_kendall(gaps: np.ndarray, values: np.ndarray, pairs: np.ndarray) -> float:
    """The mean tau within groups of neighbours (Jiang et al., arXiv 1912.02178). A tied pair counts 0."""
    return float(np.mean(_signs(gaps, pairs) * _signs(values, pairs)))  # a group weighs as much as it has pairs


def weighted_sign_error(gaps: np.ndarray, values: np.ndarray, pairs: np.ndarray, test_size: int) -> float | None:
    """The share of neighbours ordered wrongly, weighted by how surely their gaps differ. A tie is half wrong.

    After Dziugaite et al., arXiv 2010.11924. None if no pair's gaps differ surely enough to count.
    """
    first, second = np.nonzero(pairs)
    differences = gaps[first] - gaps[second]
    confidence = np.maximum(0, 1 - 2 * np.exp(-test_size * differences**2 / 2)) ** 2
    weights = np.maximum(0, confidence - 0.5)
    wrong = (1 - np.sign(differences) * _signs(values, pairs)) / 2
    return float(np.average(wrong, weights=weights)) if weights.any() else None


def _signs(values: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    first, second = (values[side] for side in np.nonzero(pairs))
    return (first > second).astype(int) - (first < second)
