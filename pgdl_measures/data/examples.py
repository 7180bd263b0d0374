"""What a measure may ask of a training set, and that of a task."""

from __future__ import annotations

import copy
import functools
import weakref
from typing import Any, Callable, Iterator, Sequence, TypeVar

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
    """A training set in a fixed order. Its inputs have their channels last."""

    work: dict[Any, Any]  # what `per_task` keeps
    kind: str
    shape: tuple[int, ...]  # of one input
    labels: np.ndarray
    dtype: Any = np.float32  # or float64, if that would round what the model gets
    is_of_a_task = False
    categorical: Sequence[int] = ()  # a table's columns whose numbers only stand for names
    has_missing_cells = False  # which are NaN

    def chunks(self, indices: np.ndarray) -> Iterator[np.ndarray]:
        """The inputs at these indices, which are sorted and distinct, a few at a time."""
        raise NotImplementedError

    def inputs(self, indices: np.ndarray) -> np.ndarray:
        """At `indices`, which may have any shape. One pass, holding only what is asked for."""
        indices, start = np.asarray(indices), 0
        distinct, places = np.unique(indices.ravel(), return_inverse=True)
        inputs = np.empty((len(places), *self.shape), self.dtype)
        for chunk in self.chunks(distinct):
            here = np.flatnonzero((places >= start) & (places < start + len(chunk)))
            inputs[here] = chunk[places[here] - start]
            start += len(chunk)
        return inputs.reshape(indices.shape + self.shape)

    def sample(self, count: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """The inputs and labels of `count` distinct examples, or of all if there are fewer. They are read once."""
        inputs, labels = _sample(self, count, seed)
        return inputs.copy(), labels.copy()  # so that a change to them does not reach the next model

    def sample_indices(self, count: int, seed: int) -> np.ndarray:
        require(count >= 1, "the number of examples must be 1 or more")
        return np.random.RandomState(seed).choice(len(self.labels), min(count, len(self.labels)), replace=False)

    def with_work_of(self, measure: str) -> TrainingSet:
        """The same examples. `per_task` keeps only its latest result, so measures that take turns each need a place."""
        own = copy.copy(self)
        own.work = self.work.setdefault(measure, {})
        return own

    def first(self, count: int) -> TrainingSet:
        """A set that starts with the same `count` examples, and whose labels may cost less to read."""
        return self

    def first_or_drawn(self, count: int, seed: int) -> tuple[TrainingSet, np.ndarray]:
        """A set, and up to `count` of its indices. The entries of 2020 take the first, as their tasks are shuffled."""
        first = self.first(count)
        is_unfit = is_sorted_by_class(first.labels[:count]) and len(self.labels) > count and np.ptp(self.labels)
        if self.is_of_a_task and not is_unfit:
            return first, np.arange(min(count, len(first.labels)))
        return self, self.sample_indices(count, seed)

    def on_device(self, inputs: np.ndarray) -> Any:
        """Where no model needs them copied again."""
        return inputs

    def kept(self, *arrays: Any) -> list[Any]:
        """Made once and put on the device, if they all fit within the bound."""
        if not rows.has_room(sum(array.nbytes for array in arrays)):
            return list(arrays)
        return [rows.counted(self.on_device(np.asarray(array))) for array in arrays]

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

    key = getattr(function, "__code__", function)  # so that a module that is imported anew frees its old result

    @functools.wraps(function)
    def remembering(dataset: Any, *args: Any, **kwargs: Any) -> Result:
        work = dataset.work if isinstance(dataset, TrainingSet) else _work_by_dataset.setdefault(dataset, {})
        if key not in work or work[key][0] != (function, args, kwargs):
            work.pop(key, None)  # frees the old result before the new one is built
            work[key] = ((function, args, kwargs), function(dataset, *args, **kwargs))
        return work[key][1]

    return remembering


@per_task
def _sample(examples: TrainingSet, count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    indices = examples.sample_indices(count, seed)
    return examples.inputs(indices), examples.labels[indices]


def is_sorted_by_class(labels: np.ndarray) -> bool:
    """Whether each class comes in one run, and the runs are too long for chance."""
    runs = 1 + np.count_nonzero(np.diff(labels))
    return bool(runs == len(np.unique(labels)) and len(labels) >= 8 * runs)


def as_examples(dataset: Any) -> TrainingSet:
    return dataset if isinstance(dataset, TrainingSet) else _TaskTrainingSet(dataset)


def is_like_a_tasks(dataset: Any) -> bool:
    """Whether it is a tf.data.Dataset of single examples with int32 labels."""
    spec: Any = getattr(dataset, "element_spec", None)
    is_a_pair = isinstance(spec, tuple) and len(spec) == 2 and getattr(spec[1], "dtype", None) == "int32"
    return is_a_pair and not spec[1].shape.rank


def is_of_a_task(dataset: Any) -> bool:
    """As the kit parses it, the labels' shape is also unknown."""
    is_parsed = is_like_a_tasks(dataset) and dataset.element_spec[1].shape.rank is None
    return is_parsed and np.prod(_first_shapes(dataset)[1]) == 1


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

    is_of_a_task = True

    def __init__(self, dataset: Any) -> None:
        kind = type(dataset).__name__
        require(hasattr(dataset, "as_numpy_iterator"), f"these helpers read no {kind}. Use opened(model, dataset)")
        self._dataset, self.work = dataset, _work_by_dataset.setdefault(dataset, {})

    @property
    def kind(self) -> str:  # type: ignore[override]
        return kind_of_shape(self.shape)

    @property
    def shape(self) -> tuple[int, ...]:  # type: ignore[override]
        return _first_shapes(self._dataset)[0]

    @property
    def labels(self) -> np.ndarray:  # type: ignore[override]
        return _all_labels(self._dataset)

    def chunks(self, indices: np.ndarray) -> Iterator[np.ndarray]:
        start, last, size = 0, int(indices[-1]), min(_READ_BATCH, rows.rows_per_chunk(self.shape))
        for inputs, labels in self._dataset.take(last + 1).batch(size).as_numpy_iterator():
            is_in_order = np.array_equal(labels.ravel(), self.labels[start : start + len(inputs)])
            require(is_in_order, "the dataset gives its examples in another order each time. Leave out its shuffle()")
            here = indices[slice(*np.searchsorted(indices, [start, start + len(inputs)]))]
            if len(here):
                yield np.asarray(inputs if len(here) == len(inputs) else inputs[here - start], np.float32)
            start += len(inputs)
        require(
            start > last, f"the training set has {start} examples, and number {last + 1} was asked for. Ask for fewer"
        )

    def first(self, count: int) -> TrainingSet:
        return _TaskTrainingSet(self._dataset.take(count))

    def on_device(self, inputs: np.ndarray) -> Any:
        return as_tensor(inputs)


@per_task
def _first_shapes(dataset: Any) -> list[tuple[int, ...]]:
    shapes = [tuple(part.shape) for example in dataset.take(1) for part in example]
    require(shapes, "the training set is empty. Give it some examples")
    return shapes


@per_task
def _all_labels(dataset: Any) -> np.ndarray:
    batches = [labels.numpy().ravel() for labels in dataset.map(lambda _, label: label).batch(_READ_BATCH)]
    require(batches, "the training set is empty. Give it some examples")
    return np.concatenate(batches).astype(np.int64)
