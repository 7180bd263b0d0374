"""The sample of distinct training examples that gap_estimate works from. It does not depend on the passes."""

from __future__ import annotations

from collections import Counter
from typing import Any, Iterator, Sequence

import numpy as np

from pgdl_measures.data.examples import IMAGES, TrainingSet, require
from pgdl_measures.measures.gap_estimate.reading import Reading
from pgdl_measures.networks.base import Unsupported

MOST_EXAMPLES = 4096  # a kernel regression takes cubic time
_MOST_BYTES = 2**27
_LEAST_PER_CLASS = 32
_THUMBNAIL_SIDE = 32
_SPANNING_EXAMPLES = 1024
_SPANNED_SHARE = 0.95
_BY_CHANCE = 0.01


class Sample:
    """In a random order. `points` are the inputs, or thumbnails of large images. `counts` are of each one's copies."""

    def __init__(self, examples: TrainingSet, seed: int, training_size: int = 0) -> None:
        labels, rng = examples.labels, np.random.RandomState(seed)
        self.is_images = examples.kind == IMAGES
        count = sample_size(self.shrunk(np.zeros((1, *examples.shape), np.float32)).shape)
        candidates = _enough_of_each(rng, labels, count) if self.is_images else rng.permutation(len(labels))
        drawn = candidates[:count]
        points = np.concatenate([self.shrunk(chunk) for chunk in examples.chunks(np.sort(drawn))])
        points = points[np.argsort(np.argsort(drawn))]

        keys: list[Any] = [(point.tobytes(), label) for point, label in zip(points, labels[drawn].tolist())]
        keys = keys if self.is_images or are_copies(points) else list(range(len(keys)))
        first = np.sort(list({key: place for place, key in reversed(list(enumerate(keys)))}.values()))
        self.indices, self.points, self.labels = drawn[first], points[first], labels[drawn[first]]
        self.counts = list(Counter(keys).values())
        self.training_size = training_size or _distinct(self.counts, len(candidates)) * len(labels) / len(candidates)
        require(
            training_size == 0 or training_size >= len(self.labels),
            "training_size is less than the examples given. Give the size of the whole training set",
        )
        if len(np.unique(self.labels)) == len(self.labels):
            raise Unsupported(
                "gap_estimate compares examples of one class, and no class has two different ones. "
                "Give more of the training set"
            )

    def shrunk(self, batch: np.ndarray) -> np.ndarray:
        for axis in (1, 2) if self.is_images else ():
            step = -(-batch.shape[axis] // _THUMBNAIL_SIDE)
            if step > 1:
                starts = np.arange(0, batch.shape[axis], step)
                batch = np.add.reduceat(batch, starts, axis) / np.float32(step)
        return batch

    def chunks(self, examples: TrainingSet) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Places in the sample, and those inputs at their full size."""
        if self.points.shape[1:] == tuple(examples.shape):
            yield np.arange(len(self.points)), self.points
            return
        places, start = np.argsort(self.indices), 0
        for chunk in examples.chunks(self.indices[places]):
            yield places[start : start + len(chunk)], chunk
            start += len(chunk)

    def directions(self) -> int:
        """How many principal components hold nearly all of the variance."""
        points = np.float64(self.points[:_SPANNING_EXAMPLES]).reshape(-1, self.points[0].size)
        points -= points.mean(axis=0)
        held = np.cumsum(np.linalg.eigvalsh(points @ points.T)[::-1])
        return int(np.searchsorted(held, _SPANNED_SHARE * held[-1])) + 1


def sample_size(shape: Sequence[int]) -> int:
    return min(MOST_EXAMPLES, max(_MOST_BYTES // (4 * int(np.prod(shape))), 2 * _LEAST_PER_CLASS))


def are_copies(points: np.ndarray) -> bool:
    """Whether equal examples were copied. In a table of few values they are equal by chance, as new ones will be."""
    distinct, counts = np.unique(np.nan_to_num(points.reshape(len(points), -1)), axis=0, return_counts=True)
    others = max(len(distinct) - 1, 1)
    chances = [np.prod(((distinct == row).sum(axis=0) - 1) / others) for row in distinct[counts > 1][:9]]
    return not chances or bool(len(distinct) * np.median(chances) < _BY_CHANCE)


def allowing_for_copies(reading: Reading, counts: Any) -> Reading:
    """New data may repeat examples as often as they repeat each other, unless most do, which shows they were copied."""
    repeated = 1 - np.sum(np.equal(counts, 1)) / np.sum(counts)
    return reading._replace(least=float(reading.least - reading.gap * repeated * (repeated < 1 / 2)))


def _enough_of_each(rng: np.random.RandomState, labels: np.ndarray, count: int) -> np.ndarray:
    """All, shuffled. If `count` is too few for all classes, those of fewer classes, since only one class is mixed."""
    order, classes = rng.permutation(len(labels)), rng.permutation(np.unique(labels))
    return order[np.isin(labels[order], classes[: count // _LEAST_PER_CLASS])] if count < len(labels) else order


def _distinct(counts: list[int], total: int) -> float:
    """The number of different examples among `total`, from how often each came up in a sample."""
    once, twice, drawn = counts.count(1), counts.count(2), sum(counts)
    if drawn == total or not once:
        return len(counts)
    return len(counts) + once**2 / (2 * twice + once * drawn / (total - drawn))
