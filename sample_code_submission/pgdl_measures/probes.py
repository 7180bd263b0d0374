"""The examples that boundary_scaling shows to each of a task's models."""

from __future__ import annotations

from typing import Callable, Iterator

import numpy as np
import tensorflow as tf

from pgdl_measures.blending import are_images, overlay, patchwork
from pgdl_measures.rows import row_bytes
from pgdl_measures.sampling import example_shape, per_task, require, sample
from pgdl_measures.symmetry import in_symmetric_class

BATCH_SIZE = 64

_PASSES_PER_BLEND = 3  # one forward, and a backward that counts as two
_ROUND_BYTES = 2**28
_KEPT_BYTES = 2**30


class Probes:
    """An eighth of the passes goes to training examples, a 32nd to their mirror images, and the rest to blends."""

    def __init__(self, dataset: tf.data.Dataset, passes: int, mirror: bool, seed: int) -> None:
        require(passes >= 512, "passes must be 512 or more")
        example_bytes = row_bytes(example_shape(dataset))
        most = max(_ROUND_BYTES // example_bytes, BATCH_SIZE)
        self.inputs, self.labels = sample(dataset, min(passes // 8, most), seed)
        self._symmetric, self._seed = np.zeros(len(self.labels), bool), seed
        self.kinds: list[Callable[..., tf.Tensor]] = [overlay, patchwork] if are_images(self.inputs) else [overlay]
        if mirror and are_images(self.inputs):
            self._symmetric = in_symmetric_class(self.inputs, self.labels)
        self.mirrored = self._starts(np.arange(len(self.labels))[: passes // 32])
        self.any_mirrored = not np.array_equal(self.mirrored, self.inputs[: len(self.mirrored)])
        self.inputs_on_device, self.mirrored_on_device = tf.identity(self.inputs), tf.identity(self.mirrored)

        per_kind = (passes - len(self.inputs) - len(self.mirrored)) // (_PASSES_PER_BLEND * len(self.kinds))
        self._round_size = min(per_kind, most) // BATCH_SIZE * BATCH_SIZE  # a short batch would misjudge variances
        self.rounds = per_kind // self._round_size
        self._kept = list(self._generate()) if len(self.kinds) * per_kind * example_bytes <= _KEPT_BYTES else None

    def blends(self) -> Iterator[tuple[int, np.ndarray, tf.Tensor]]:
        """Per round: the index of its kind, the positions of the examples that it starts from, and their blends."""
        return iter(self._kept or self._generate())

    def _generate(self) -> Iterator[tuple[int, np.ndarray, tf.Tensor]]:
        rng = np.random.RandomState(self._seed)
        for kind, _ in np.ndindex(len(self.kinds), self.rounds):
            sources = np.resize(rng.permutation(len(self.labels)), self._round_size)
            yield kind, sources, self.kinds[kind](rng, tf.constant(self._starts(sources)), self.labels[sources])

    def _starts(self, sources: np.ndarray) -> np.ndarray:
        """Those examples, mirrored where their class allows it."""
        starts = self.inputs[sources]
        for row in np.flatnonzero(self._symmetric[sources]):
            starts[row] = starts[row, :, ::-1]
        return starts


@per_task
def task_probes(dataset: tf.data.Dataset, passes: int, mirror: bool, seed: int) -> Probes:
    return Probes(dataset, passes, mirror, seed)
