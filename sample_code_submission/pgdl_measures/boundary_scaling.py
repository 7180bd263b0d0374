"""How the decision boundary crowds the training data, at the scale on which a new example differs from a known one.

u(eps) is the error that a label-preserving displacement of size eps adds to the training error. As with the
uncertainty exponent of Grebogi et al. (1983), it grows like k * eps^alpha over a range of scales. The unit of eps is
the distance between nearest neighbours, which is about how far a test example lies from the training set.
"""

from __future__ import annotations

from typing import Iterator, Sequence

import numpy as np
import tensorflow as tf

from pgdl_measures.displacement import Displacer
from pgdl_measures.network import batched
from pgdl_measures.sampling import first_examples, per_task, require, sample

_ROUND_BYTES = 2**28
_KEPT_BYTES = 2**30


def complexity(
    model: tf.keras.Model,
    dataset: tf.data.Dataset,
    passes: int = 25_600,
    scales: Sequence[float] = (0.8, 1.0),
    mirror: bool = True,
    reach: float = 1.0,
    seed: int = 0,
) -> float:
    """The mean of u. With `reach`, the power law carries that level out to `reach` times the scales."""
    curve = excess_errors(model, dataset, passes, scales, mirror, seed).mean(axis=0)
    return float(curve.mean() * (1 if reach == 1 else reach ** exponent(scales, curve)))


def exponent(scales: Sequence[float], curve: np.ndarray) -> float:
    """Alpha: the slope of log u against log eps, or 0 where there is no excess to fit."""
    fitted = curve > 0
    return float(np.polyfit(np.log(scales)[fitted], np.log(curve[fitted]), 1)[0]) if fitted.sum() > 1 else 0.0


def excess_errors(
    model: tf.keras.Model, dataset: tf.data.Dataset, passes: int, scales: Sequence[float], mirror: bool, seed: int
) -> np.ndarray:
    """u, as [directions, scales]."""
    probes = _probes(dataset, passes, tuple(scales), mirror, seed)
    predict = batched(lambda batch: model(batch, training=False), probes.inputs)
    at_rest = predict(probes.inputs).numpy()
    excess = np.zeros((len(probes.directions), len(scales)))
    for cell, sources, displaced in probes.kept or probes.generate():
        before, after, labels = at_rest[sources], predict(displaced).numpy(), probes.labels[sources]
        # Blur and mixing favour some classes everywhere. That says nothing of the boundary near one example.
        after += before.mean(axis=0) - after.mean(axis=0)
        excess[cell] += np.mean(after.argmax(axis=1) != labels) - np.mean(before.argmax(axis=1) != labels)
    return excess / probes.rounds


class _Probes:
    """The displaced examples, the same for every model. An eighth of the passes goes to the examples at rest."""

    def __init__(self, dataset: tf.data.Dataset, passes: int, scales: Sequence[float], mirror: bool, seed: int) -> None:
        require(scales and min(scales) > 0, "scales must be a list of positive numbers")
        require(passes >= 32 * len(scales), "passes must be 32 or more for each scale")
        example_bytes = first_examples(dataset, 1)[0].nbytes
        most = max(_ROUND_BYTES // example_bytes, 16)
        self.inputs, self.labels = sample(dataset, min(passes // 8, most), seed)
        self._displacer, self._scales, self._seed = Displacer(self.inputs, self.labels, mirror), scales, seed
        self.directions = self._displacer.directions
        per_cell = (passes - len(self.labels)) // (len(self.directions) * len(scales))
        self._round_size = min(per_cell, most)
        self.rounds = per_cell // self._round_size
        self.kept = list(self.generate()) if passes * example_bytes <= _KEPT_BYTES else None

    def generate(self) -> Iterator[tuple[tuple[int, int], np.ndarray, tf.Tensor]]:
        rng = np.random.RandomState(self._seed)
        for row, column, _ in np.ndindex(len(self.directions), len(self._scales), self.rounds):
            sources = np.resize(rng.permutation(len(self.labels)), self._round_size)
            yield (row, column), sources, self._displacer.move(rng, sources, self.directions[row], self._scales[column])


@per_task
def _probes(dataset: tf.data.Dataset, passes: int, scales: Sequence[float], mirror: bool, seed: int) -> _Probes:
    return _Probes(dataset, passes, scales, mirror, seed)
