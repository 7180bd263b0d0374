"""How much noise a network's weights tolerate (Jiang et al., arXiv 1912.02178)."""

from __future__ import annotations

from typing import Any, Callable

import numpy as np

from pgdl_measures.data.examples import TrainingSet
from pgdl_measures.data.rows import rows_of
from pgdl_measures.networks.base import Affine, Network
from pgdl_measures.sampling import draw_batches, per_task, require, stored

Spread = Callable[[float, np.ndarray], Any]  # from sigma and an array of weights, the standard deviation of their noise

_SIGMAS = (1e-6, 1e2)  # the ends of the search
_HALVINGS = 9


def tolerated_sigma(
    network: Network,
    training: TrainingSet,
    drop: float,
    draws: int,
    examples: int,
    seed: int,
    spread: Spread = lambda sigma, weights: sigma,
) -> float:
    """The sigma that costs `drop` of accuracy.

    Each draw of noise has its own `examples`. Both stay the same for every sigma, which keeps the search steady.
    """
    require(0 < drop < 1 and draws >= 1 and examples >= 1, "drop must be between 0 and 1, draws and examples 1 or more")
    maps = [affine for affine in network.affine_maps() if affine.layer is not None]
    batches = _batches(training, draws, examples, seed)

    def accuracy(sigma: float) -> float:
        rng, right = np.random.RandomState(seed), []
        for inputs, labels in batches:
            noisy = [_noisy(affine, sigma, spread, rng) for affine in maps] if sigma else maps
            right.append(logits_with(noisy, inputs).argmax(axis=1) == labels)
        return float(np.mean(right))

    logs, shortfalls = list(np.log(_SIGMAS)), [-drop, drop]
    with network.other_weights() as logits_with:
        target = accuracy(0) - drop
        for _ in range(_HALVINGS):
            middle = np.mean(logs)
            shortfall = target - accuracy(np.exp(middle))
            end = int(shortfall > 0)
            logs[end], shortfalls[end] = middle, shortfall
    return float(np.exp(np.interp(0, shortfalls, logs)))


def _noisy(affine: Affine, sigma: float, spread: Spread, rng: np.random.RandomState) -> Affine:
    kernels, biases = (
        [array + spread(sigma, array) * rng.standard_normal(array.shape) for array in arrays]
        for arrays in (affine.kernels, affine.biases)
    )
    return affine._replace(kernels=kernels, biases=biases)


@per_task
def _batches(training: TrainingSet, draws: int, size: int, seed: int) -> list[tuple[Any, np.ndarray]]:
    chosen = draw_batches(np.random.RandomState(seed), len(training.labels), draws, size)
    inputs, labels = stored(training, chosen.ravel())
    positions = np.arange(chosen.size).reshape(chosen.shape)
    return list(zip(training.kept(*(rows_of(inputs, rows) for rows in positions)), labels[positions]))
