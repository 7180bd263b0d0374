"""The calculations and simulations of "Generalization in Classification" (Dive into Deep Learning)."""

import math
from typing import NamedTuple

import numpy as np
from scipy.stats import binom

from pgdl_scoring.accuracy import clt_radius, hoeffding_radius, interval, standard_error

COIN_FLIP_EXAMPLES = 1000


def sizes_for_precision(precision: float, confidence: float, accuracy: float = 0.5) -> dict[str, int]:
    """Each radius falls like 1 / sqrt(n), so n is the square of the radius at n = 1 over the precision."""
    radii = {
        "two standard deviations": 2 * standard_error(accuracy, 1),
        "central limit theorem": clt_radius(accuracy, 1, confidence),
        "Hoeffding": hoeffding_radius(1, confidence),
    }
    return {rule: math.ceil(round(float(radius / precision) ** 2, 6)) for rule, radius in radii.items()}


def accuracy_intervals(accuracy: float, test_size: int, confidence: float) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    return {
        "central limit theorem": interval(accuracy, clt_radius(accuracy, test_size, confidence)),
        "Hoeffding": interval(accuracy, hoeffding_radius(test_size, confidence)),
    }


def expected_best(tries: int, test_size: int, accuracy: float = 0.5) -> float:
    """The mean of the best test accuracy among independent classifiers of equal true accuracy."""
    all_at_most = np.exp(tries * binom.logcdf(np.arange(test_size), test_size, accuracy))
    return float(np.sum(1 - all_at_most) / test_size)


def luck_bound(tries: np.ndarray | int, test_size: int) -> np.ndarray:
    """Hoeffding's bound on the mean gain of the best try."""
    return np.sqrt(np.log(tries) / (2 * test_size))


def vc_bound(dimension: float, examples: int, confidence: float) -> float:
    """The text leaves its constant open. It is taken as 1."""
    return math.sqrt((dimension - math.log(1 - confidence)) / examples)


class RootLaw(NamedTuple):
    sizes: np.ndarray
    curves: dict[str, np.ndarray]

    def slope(self, curve: str) -> float:
        return float(np.polyfit(np.log(self.sizes), np.log(self.curves[curve]), 1)[0])


def simulate_root_law(rng: np.random.Generator, error: float = 0.1, test_sets: int = 5000) -> RootLaw:
    sizes = np.geomspace(100, 10_000, 9).round().astype(int)
    spread = (rng.binomial(sizes, error, (test_sets, len(sizes))) / sizes).std(axis=0, ddof=1)
    return RootLaw(
        sizes, {"simulated": spread, "CLT": standard_error(error, sizes), "Hoeffding": hoeffding_radius(sizes)}
    )


def simulate_best_of(
    rng: np.random.Generator, tries: int = 10_000, test_size: int = 1000, runs: int = 50
) -> np.ndarray:
    """[runs, tries]: the best accuracy so far among coin-flip classifiers."""
    return np.maximum.accumulate(rng.binomial(test_size, 0.5, (runs, tries)), axis=1) / test_size


def simulate(seed: int = 0) -> tuple[RootLaw, np.ndarray]:
    """Both of the text's simulations, at its sizes."""
    rng = np.random.default_rng(seed)
    return simulate_root_law(rng), simulate_best_of(rng, test_size=COIN_FLIP_EXAMPLES)
