"""Draws training examples, once per task."""

from __future__ import annotations

import functools
import weakref
from typing import Any, Callable, Iterator, TypeVar

import numpy as np
import tensorflow as tf

from pgdl_measures import rows

Result = TypeVar("Result")

_READ_BATCH = 512


def require(condition: Any, message: str) -> None:
    if not condition:
        raise ValueError(message)


def per_task(function: Callable[..., Result]) -> Callable[..., Result]:
    """Keeps the latest result of `function(dataset, ...)` for as long as that dataset object lives.

    The harness passes one dataset object to all of a task's models. The result must not refer to the dataset.
    """
    kept: weakref.WeakKeyDictionary[Any, tuple[Any, Result]] = weakref.WeakKeyDictionary()

    @functools.wraps(function)
    def remembering(dataset: tf.data.Dataset, *args: Any, **kwargs: Any) -> Result:
        if dataset not in kept or kept[dataset][0] != (args, kwargs):
            kept.pop(dataset, None)  # frees the old result before the new one is built
            kept[dataset] = ((args, kwargs), function(dataset, *args, **kwargs))
        return kept[dataset][1]

    return remembering


@per_task
def training_labels(dataset: tf.data.Dataset) -> np.ndarray:
    """Every label, in the dataset's order."""
    batches = [labels.numpy().ravel() for labels in dataset.map(lambda _, label: label).batch(_READ_BATCH)]
    require(batches, "the training set is empty")
    return np.concatenate(batches).astype(np.int64)


def gather(dataset: tf.data.Dataset, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The inputs and labels at `indices`, which may have any shape. One pass, holding only what is asked for."""
    wanted = indices.ravel()
    inputs, labels = np.empty((len(wanted), *example_shape(dataset)), np.float32), np.empty(len(wanted), np.int64)
    for here, *found in chunks_at(dataset, wanted):
        inputs[here], labels[here] = found
    return inputs.reshape(indices.shape + inputs.shape[1:]), labels.reshape(indices.shape)


def stored(dataset: tf.data.Dataset, indices: np.ndarray) -> tuple[rows.Rows, np.ndarray]:
    """Like `gather` for a list of indices, but each example is held once, and on disk if they are too many."""
    distinct, places = np.unique(indices, return_inverse=True)
    shape = example_shape(dataset)
    if len(distinct) * rows.row_bytes(shape) <= rows.KEPT_BYTES // 2:  # half, beside what is made of them
        held: Any = gather(dataset, distinct)[0]
    else:
        held = rows.Spool(len(distinct), shape)
        for _, inputs, _ in chunks_at(dataset, distinct):
            held.append(inputs)
    return rows.Rows(len(indices), shape, lambda which: held[places[which]]), training_labels(dataset)[indices]


def chunks_at(dataset: tf.data.Dataset, wanted: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """In the dataset's order, chunk by chunk: positions in `wanted`, and the inputs and labels that they name."""
    start = 0
    for inputs, labels in dataset.take(int(wanted.max()) + 1).batch(_read_batch(dataset)):
        here = np.flatnonzero((wanted >= start) & (wanted < start + len(labels)))
        if len(here):
            yield here, inputs.numpy()[wanted[here] - start], labels.numpy().ravel()[wanted[here] - start]
        start += len(labels)
    require(start > wanted.max(), f"the training set has {start} examples, and number {wanted.max() + 1} was asked for")


@per_task
def example_shape(dataset: tf.data.Dataset) -> tuple[int, ...]:
    shapes = [tuple(inputs.shape) for inputs, _ in dataset.take(1)]
    require(shapes, "the training set is empty")
    return shapes[0]


def require_images(dataset: tf.data.Dataset, measure: str) -> tuple[int, ...]:
    """Their shape."""
    shape = example_shape(dataset)
    require(
        len(shape) == 3 and min(shape[:2]) > 1,
        f"{measure} needs images (height, width, channels), and the inputs have shape {shape}",
    )
    return shape


def _read_batch(dataset: tf.data.Dataset) -> int:
    return min(_READ_BATCH, rows.rows_per_chunk(example_shape(dataset)))


def draw_batches(rng: np.random.RandomState, examples: int, batches: int, batch_size: int) -> np.ndarray:
    """[batches, batch size] indices, distinct within a batch. A smaller training set makes a smaller batch."""
    return np.stack([rng.choice(examples, min(batch_size, examples), replace=False) for _ in range(batches)])


@per_task
def sample(dataset: tf.data.Dataset, count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The inputs and labels of `count` distinct examples from the whole training set, or of all if it has fewer."""
    return gather(dataset, sample_indices(dataset, count, seed))


def sample_indices(dataset: tf.data.Dataset, count: int, seed: int) -> np.ndarray:
    require(count >= 1, "the number of examples must be 1 or more")
    return draw_batches(np.random.RandomState(seed), len(training_labels(dataset)), 1, count)[0]


@per_task
def first_examples(dataset: tf.data.Dataset, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The inputs and labels of the first `count` records, or of all if there are fewer."""
    return read_first(dataset, count)


def read_first(dataset: tf.data.Dataset, count: int) -> tuple[np.ndarray, np.ndarray]:
    require(count >= 1, "the number of examples must be 1 or more")
    inputs, labels = zip(*dataset.take(count).batch(_read_batch(dataset)).as_numpy_iterator())
    return np.concatenate(inputs).astype(np.float32), np.concatenate(labels).ravel().astype(np.int64)


def same_class_partners(rng: np.random.RandomState, labels: np.ndarray) -> np.ndarray:
    """For each example, the index of another with its label. One that is alone in its class gets itself."""
    partners = np.arange(len(labels))
    for label in np.unique(labels):
        members = rng.permutation(np.flatnonzero(labels == label))
        partners[members] = np.roll(members, 1)
    return partners
