"""Companions to the official score that can tell a measure from its negation. Arrays are [models]."""

import numpy as np

from .kendall import Kendall
from .neighbours import Pairs


def kendall_tau(gaps: np.ndarray, values: np.ndarray) -> float | None:
    """Tau-b. None for a constant measure."""
    is_constant = (gaps == gaps[0]).all() or (values == values[0]).all()
    return None if is_constant else float(Kendall().scores(gaps, values))


# The rest was released in version 0.1. It takes the pairs as a matrix, which is too large for thousands of models.


def neighbours(codes: np.ndarray, hyperparameter: int) -> np.ndarray:
    """[models, models]: the pairs that differ in this hyperparameter alone."""
    differs = codes[:, None] != codes
    return differs[..., hyperparameter] & (differs.sum(axis=-1) == 1)


def granulated_kendall(gaps: np.ndarray, values: np.ndarray, pairs: np.ndarray) -> float:
    first, second = np.nonzero(pairs)
    return float(Pairs(first, second, gaps).agreements(values).mean())


def weighted_sign_error(gaps: np.ndarray, values: np.ndarray, pairs: np.ndarray, test_size: int) -> float | None:
    first, second = np.nonzero(pairs)
    listed = Pairs(first, second, gaps, test_size)
    return listed.sign_error(listed.agreements(values))
