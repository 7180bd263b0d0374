"""The stand-ins for a test set that gap_estimate shows to each of a task's models."""

from __future__ import annotations

from functools import partial
from typing import Any, Callable, Iterator

import numpy as np

from pgdl_measures import disguises, rows
from pgdl_measures.blends import overlay, patchwork
from pgdl_measures.examples import IMAGES, Examples
from pgdl_measures.sampling import inputs_at, per_task, require
from pgdl_measures.symmetry import in_symmetric_class

NOISY = "noisy overlay"  # the one kind that needs a backward pass
MIRRORED = "mirrored"  # and nothing else: it only shows whether the model was trained with flips

_IMAGE_KINDS: dict[str, Callable[..., np.ndarray]] = {
    "shifted": disguises.shifted,
    "overlay": overlay,
    "summed": disguises.summed,
    "subtracted": disguises.subtracted,
    "recoloured": disguises.recoloured,
    "relit": disguises.relit,
    "patchwork": patchwork,
    NOISY: overlay,
}
_IMAGE_SHARES = len(_IMAGE_KINDS) + 4  # with two for the backward pass, the mirrored and the training examples
_VECTOR_SHARES = 3
_ROUND_BYTES = 2**27  # a disguise needs about ten times as much while it is made
_MOST_EXAMPLES = 8192  # finding neighbours takes quadratic time
_LEAST_PER_CLASS = 8


class StandIns:
    """Every kind has `rounds` rounds, and each round disguises the examples at `sources`."""

    def __init__(self, examples: Examples, passes: int, mirror: bool, seed: int) -> None:
        require(passes >= 512, "passes must be 512 or more")
        shape = examples.shape
        images, example_bytes = examples.kind == IMAGES, rows.row_bytes(shape)
        per_kind = passes // (_IMAGE_SHARES if images else _VECTOR_SHARES)
        round_size = min(per_kind, max(_ROUND_BYTES // example_bytes, 2 * _LEAST_PER_CLASS))
        chosen = _choose(np.random.RandomState(seed), examples.labels, min(round_size, _MOST_EXAMPLES))
        inputs, self.labels = inputs_at(examples, chosen), examples.labels[chosen]
        self.inputs, self._seed = examples.on_device(inputs), seed
        self.rounds, self.sources = per_kind // round_size, np.arange(round_size) % len(chosen)

        channels = inputs.reshape(-1, shape[-1] if shape else 1).T.copy()  # NumPy is slow along a short last axis
        self._range = [np.broadcast_to(end, shape or 1).copy() for end in (channels.min(axis=1), channels.max(axis=1))]
        self.deviations = channels.std(axis=1, dtype=np.float64)
        self._mirrored = in_symmetric_class(inputs, self.labels) if images and mirror else None
        self.kinds = dict(_IMAGE_KINDS) if images else _vector_kinds(inputs)
        if self._mirrored is not None and self._mirrored.mean() > 1 / 2:
            self.kinds[MIRRORED] = lambda rng, examples, groups: examples
        fits = len(self.kinds) * per_kind * example_bytes <= rows.KEPT_BYTES
        self._kept = (
            {kind: list(map(examples.on_device, self._generate(kind))) for kind in self.kinds} if fits else None
        )

    def of(self, kind: str) -> Iterator[Any]:
        return iter(self._kept[kind]) if self._kept else self._generate(kind)

    def _generate(self, kind: str) -> Iterator[np.ndarray]:
        rng, starts = (
            np.random.RandomState([self._seed, list(self.kinds).index(kind)]),
            np.asarray(self.inputs)[self.sources],
        )
        for row in np.flatnonzero(self._mirrored[self.sources]) if self._mirrored is not None else ():
            starts[row] = starts[row, :, ::-1]
        # Each repetition of the sample is mixed within itself, so that no example meets its own copy.
        repetitions = np.arange(len(self.sources)) // len(self.labels)
        groups = self.labels[self.sources] + (self.labels.max() + 1) * repetitions
        for _ in range(self.rounds):
            yield np.clip(self.kinds[kind](rng, starts, groups), *self._range)


def _vector_kinds(inputs: np.ndarray) -> dict[str, Callable[..., np.ndarray]]:
    return {"crossed": disguises.crossed, "jittered": partial(disguises.jittered, near=disguises.neighbours(inputs))}


def _choose(rng: np.random.RandomState, labels: np.ndarray, count: int) -> np.ndarray:
    """A random sample. If it is too small for all classes it takes fewer, since a lone example has no partner."""
    order, classes = rng.permutation(len(labels)), rng.permutation(np.unique(labels))
    if count < len(labels):
        order = order[np.isin(labels[order], classes[: count // _LEAST_PER_CLASS])]
    return order[:count]


@per_task
def task_stand_ins(examples: Examples, passes: int, mirror: bool, seed: int) -> StandIns:
    return StandIns(examples, passes, mirror, seed)
