"""1 / sigma^2, where weight noise of size sigma costs ten points of accuracy (Jiang et al., arXiv 1912.02178)."""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow as tf

from pgdl_measures.folding import Affine, affine_maps, assign, restoring_weights
from pgdl_measures.network import batched, logits_of
from pgdl_measures.rows import kept, rows_of
from pgdl_measures.sampling import draw_batches, per_task, require, stored, training_labels

_SIGMAS = (1e-6, 1e2)  # the ends of the search
_HALVINGS = 9


def complexity(
    model: tf.keras.Model,
    dataset: tf.data.Dataset,
    drop: float = 0.1,
    draws: int = 10,
    examples: int = 256,
    seed: int = 0,
) -> float:
    """Each draw of noise has its own `examples`. Both stay the same for every sigma, which keeps the search steady."""
    require(0 < drop < 1 and draws >= 1 and examples >= 1, "drop must be between 0 and 1, draws and examples 1 or more")
    maps = [affine for affine in affine_maps(model) if affine.layer is not None]
    batches = _batches(dataset, draws, examples, seed)
    # No shared trace: this one has to read the model's variables as they change.
    predict = batched(lambda inputs: tf.argmax(logits_of(model, inputs), 1), batches[0][0], batch_size=32)

    def accuracy(sigma: float) -> float:
        rng, right = np.random.RandomState(seed), []
        for inputs, labels in batches:
            if sigma:
                assign([_noisy(affine, sigma, rng) for affine in maps])
            right.append(predict(inputs).numpy() == labels)
        return float(np.mean(right))

    target = accuracy(0) - drop
    logs, shortfalls = list(np.log(_SIGMAS)), [-drop, drop]
    with restoring_weights(model):
        for _ in range(_HALVINGS):
            middle = np.mean(logs)
            shortfall = target - accuracy(np.exp(middle))
            end = int(shortfall > 0)
            logs[end], shortfalls[end] = middle, shortfall
    return float(np.exp(-2 * np.interp(0, shortfalls, logs)))


def _noisy(affine: Affine, sigma: float, rng: np.random.RandomState) -> Affine:
    kernels, biases = (
        [array + sigma * rng.standard_normal(array.shape) for array in arrays]
        for arrays in (affine.kernels, affine.biases)
    )
    return affine._replace(kernels=kernels, biases=biases)


@per_task
def _batches(dataset: tf.data.Dataset, draws: int, size: int, seed: int) -> list[tuple[Any, np.ndarray]]:
    chosen = draw_batches(np.random.RandomState(seed), len(training_labels(dataset)), draws, size)
    inputs, labels = stored(dataset, chosen.ravel())
    positions = np.arange(chosen.size).reshape(chosen.shape)
    return list(zip(kept(*(rows_of(inputs, rows) for rows in positions)), labels[positions]))
