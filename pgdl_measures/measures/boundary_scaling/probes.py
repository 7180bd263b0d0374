"""The examples that boundary_scaling shows to each of a task's models."""

from __future__ import annotations

from typing import Any, Callable, Iterator

import numpy as np

from pgdl_measures.data.examples import IMAGES, TrainingSet
from pgdl_measures.data.perturbations import midpoints, overlay, patchwork
from pgdl_measures.data.rows import counted, has_room, row_bytes
from pgdl_measures.data.symmetry import in_symmetric_class
from pgdl_measures.sampling import per_task, require

BATCH_SIZE = 64

_PASSES_PER_BLEND = 3  # one forward, and a backward that counts as two
_ROUND_BYTES = 2**28


class Probes:
    """An eighth of the passes goes to training examples, a 32nd to their mirror images, and the rest to blends."""

    def __init__(self, examples: TrainingSet, passes: int, mirror: bool, seed: int) -> None:
        require(passes >= 512, "passes must be 512 or more")
        example_bytes, images = row_bytes(examples.shape), examples.kind == IMAGES
        most = max(_ROUND_BYTES // example_bytes, BATCH_SIZE)
        chosen = examples.sample_indices(min(passes // 8, most), seed)
        self.inputs, self.labels = examples.inputs(chosen), examples.labels[chosen]
        self._symmetric, self._seed = np.zeros(len(self.labels), bool), seed
        self.kinds: list[Callable[..., np.ndarray]] = [overlay, patchwork] if images else [midpoints]
        if mirror and images:
            self._symmetric = in_symmetric_class(self.inputs, self.labels)
        self.mirrored = self._starts(np.arange(len(self.labels))[: passes // 32])
        self.any_mirrored = not np.array_equal(self.mirrored, self.inputs[: len(self.mirrored)])
        self.inputs_on_device, self.mirrored_on_device = map(examples.on_device, (self.inputs, self.mirrored))

        per_kind = (passes - len(self.inputs) - len(self.mirrored)) // (_PASSES_PER_BLEND * len(self.kinds))
        self._round_size = min(per_kind, most) // BATCH_SIZE * BATCH_SIZE  # a short batch would misjudge variances
        self.rounds = per_kind // self._round_size
        rounds = self._generate() if has_room(len(self.kinds) * per_kind * example_bytes) else ()
        self._kept = [(kind, rows, counted(examples.on_device(blends))) for kind, rows, blends in rounds]

    def blends(self) -> Iterator[tuple[int, np.ndarray, Any]]:
        """Per round: the index of its kind, the positions of the examples that it starts from, and their blends."""
        return iter(self._kept or self._generate())

    def _generate(self) -> Iterator[tuple[int, np.ndarray, Any]]:
        rng = np.random.RandomState(self._seed)
        for kind, _ in np.ndindex(len(self.kinds), self.rounds):
            sources = np.resize(rng.permutation(len(self.labels)), self._round_size)
            yield kind, sources, self.kinds[kind](rng, self._starts(sources), self.labels[sources])

    def _starts(self, sources: np.ndarray) -> np.ndarray:
        """Those examples, mirrored where their class allows it."""
        starts = self.inputs[sources]
        for row in np.flatnonzero(self._symmetric[sources]):
            starts[row] = starts[row, :, ::-1]
        return starts


@per_task
def task_probes(examples: TrainingSet, passes: int, mirror: bool, seed: int) -> Probes:
    return Probes(examples, passes, mirror, seed)
