"""What a measure may ask of a training set, and that of a task."""

from __future__ import annotations

import functools
import weakref
from typing import Any, Callable, Iterator, TypeVar

import numpy as np

from pgdl_measures.data import rows

Result = TypeVar("Result")

IMAGES, VECTORS, SEQUENCES, TOKENS = ("images", "vectors", "sequences", "tokens")

_READ_BATCH = 512
_work_by_dataset: weakref.WeakKeyDictionary[Any, dict[Any, Any]] = weakref.WeakKeyDictionary()


def require(condition: Any, message: str) -> None:
    if not condition:
        raise ValueError(message)


class TrainingSet:
    """A training set in a fixed order. Its inputs are float32, with their channels last."""

    work: dict[Any, Any]  # what `per_task` keeps
    kind: str
    shape: tuple[int, ...]  # of one input
    labels: np.ndarray

    def chunks(self, indices: np.ndarray) -> Iterator[np.ndarray]:
        """The inputs at these indices, which are sorted and distinct, a few at a time."""
        raise NotImplementedError

    def first(self, count: int) -> TrainingSet:
        """A set that starts with the same `count` examples, and whose labels may cost less to read."""
        return self

    def on_device(self, inputs: np.ndarray) -> Any:
        """Where no model needs them copied again."""
        return inputs

    def kept(self, *arrays: Any) -> list[Any]:
        """Made once and put on the device, if they all fit within the bound."""
        if sum(array.nbytes for array in arrays) > rows.KEPT_BYTES:
            return list(arrays)
        return [self.on_device(np.asarray(array)) for array in arrays]

    def points(self, inputs: np.ndarray) -> np.ndarray:
        """Inputs, or blends of them, as coordinates between which distances have a meaning."""
        return inputs

    def ones(self) -> np.ndarray:
        """A batch of one input, all of whose coordinates are 1."""
        return np.ones((1, *self.shape), np.float32)


def per_task(function: Callable[..., Result]) -> Callable[..., Result]:
    """Keeps the latest result of `function(dataset, ...)` for as long as that dataset object lives.

    The harness passes one dataset object to all of a task's models. The result must not refer to the dataset.
    """

    @functools.wraps(function)
    def remembering(dataset: Any, *args: Any, **kwargs: Any) -> Result:
        work = dataset.work if isinstance(dataset, TrainingSet) else _work_by_dataset.setdefault(dataset, {})
        if function not in work or work[function][0] != (args, kwargs):
            work.pop(function, None)  # frees the old result before the new one is built
            work[function] = ((args, kwargs), function(dataset, *args, **kwargs))
        return work[function][1]

    return remembering


def as_examples(dataset: Any) -> TrainingSet:
    return dataset if isinstance(dataset, TrainingSet) else _TaskTrainingSet(dataset)


def kind_of_shape(shape: tuple[int, ...]) -> str:
    """In the tasks' format, where an image has its height, its width and then its channels."""
    if len(shape) == 3 and min(shape[:2]) > 1:
        return IMAGES
    return SEQUENCES if len(shape) > 1 else VECTORS


def as_tensor(inputs: np.ndarray) -> Any:
    import tensorflow as tf

    return tf.identity(inputs)


class _TaskTrainingSet(TrainingSet):
    """The tf.data.Dataset of single examples that a submission gets. It is read only when it is needed."""

    def __init__(self, dataset: Any) -> None:
        self._dataset = dataset

    @property
    def work(self) -> dict[Any, Any]:  # type: ignore[override]
        return _work_by_dataset.setdefault(self._dataset, {})

    @property
    def kind(self) -> str:  # type: ignore[override]
        return kind_of_shape(self.shape)

    @property
    def shape(self) -> tuple[int, ...]:  # type: ignore[override]
        return _first_shape(self._checked())

    @property
    def labels(self) -> np.ndarray:  # type: ignore[override]
        return _all_labels(self._checked())

    def chunks(self, indices: np.ndarray) -> Iterator[np.ndarray]:
        start, last, size = 0, int(indices[-1]), min(_READ_BATCH, rows.rows_per_chunk(self.shape))
        for inputs, _ in self._dataset.take(last + 1).batch(size).as_numpy_iterator():
            here = indices[slice(*np.searchsorted(indices, [start, start + len(inputs)]))]
            if len(here):
                yield np.asarray(inputs if len(here) == len(inputs) else inputs[here - start], np.float32)
            start += len(inputs)
        require(
            start > last, f"the training set has {start} examples, and number {last + 1} was asked for. Ask for fewer"
        )

    def first(self, count: int) -> TrainingSet:
        return _TaskTrainingSet(self._checked().take(count))

    def on_device(self, inputs: np.ndarray) -> Any:
        return as_tensor(inputs)

    def _checked(self) -> Any:
        kind = type(self._dataset).__name__
        require(hasattr(self._dataset, "as_numpy_iterator"), f"these helpers read a tf.data.Dataset, and not a {kind}")
        return self._dataset


@per_task
def _first_shape(dataset: Any) -> tuple[int, ...]:
    shapes = [tuple(inputs.shape) for inputs, _ in dataset.take(1)]
    require(shapes, "the training set is empty. Give it some examples")
    return shapes[0]


@per_task
def _all_labels(dataset: Any) -> np.ndarray:
    batches = [labels.numpy().ravel() for labels in dataset.map(lambda _, label: label).batch(_READ_BATCH)]
    require(batches, "the training set is empty. Give it some examples")
    return np.concatenate(batches).astype(np.int64)
