"""Turns a user's arrays or dataset into what a measure expects: single examples, in the same order on every pass."""

import itertools
import weakref
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from pgdl.models.examples import MAX_HELD_BYTES, Labels, Shape, digest, fitted_shape, in_content_order, read_pair
from pgdl_ingestion.files import InputError

MAX_EXAMPLES = 20_000_000
_READ_BATCH = 256
_SAMPLE = 256


class Training(NamedTuple):
    dataset: tf.data.Dataset
    labels: Labels
    sample: tuple[np.ndarray, np.ndarray]  # spread over the whole set


# The same object gives the same dataset, for which the measures keep their per-task work.
_checked: "weakref.WeakKeyDictionary[Any, tuple[Shape | None, Training]]" = weakref.WeakKeyDictionary()


def from_arrays(inputs: Any, labels: Any, shape: Shape | None) -> Training:
    array, read = read_pair(inputs, labels)
    array = array.reshape(-1, *fitted_shape(array.shape[1:], shape))
    chosen = np.random.default_rng(0).permutation(len(array))[:_SAMPLE]
    return Training(
        tf.data.Dataset.from_tensor_slices((array, read.classes)), read, (array[chosen], read.classes[chosen])
    )


def from_dataset(
    dataset: tf.data.Dataset, shape: Shape | None, takes: Callable[[Any], bool], most: int | None
) -> Training:
    """`takes` says whether the model runs on a batch. `most` is all that is read of a dataset without end."""
    if dataset.cardinality() == tf.data.INFINITE_CARDINALITY:
        if most is None:
            raise InputError("the dataset repeats without end. Leave out its repeat()")
        return _check(_single_examples(dataset, shape, takes).take(most), shape)
    if dataset not in _checked or _checked[dataset][0] != shape:
        _checked[dataset] = shape, _check(_single_examples(dataset, shape, takes), shape)
    return _checked[dataset][1]


def _single_examples(dataset: tf.data.Dataset, shape: Shape | None, takes: Callable[[Any], bool]) -> tf.data.Dataset:
    first = next(iter(dataset), None)
    if not (isinstance(first, tuple) and len(first) > 1 and all(isinstance(part, tf.Tensor) for part in first[:2])):
        raise InputError("the dataset is empty" if first is None else "the dataset must give pairs of input and label")
    inputs, labels = first[:2]
    may_be_batched = labels.shape.rank > 0 and inputs.shape[:1] == labels.shape[:1]
    is_batched = may_be_batched and (takes(inputs) if shape is None else _fits(tuple(inputs.shape[1:]), shape))
    # By way of a variant, since whatever is kept for a dataset must not refer to it, or it would never be freed.
    copy = tf.data.experimental.from_variant(tf.data.experimental.to_variant(dataset), dataset.element_spec)
    pairs = copy.map(lambda inputs, labels, *weights: (inputs, labels))
    return pairs.unbatch() if is_batched else pairs


def _fits(found: tuple[int, ...], wanted: Shape) -> bool:
    return len(found) == len(wanted) or (len(found) + 1 == len(wanted) and wanted[-1] == 1 and found == wanted[:-1])


def _check(pairs: tf.data.Dataset, shape: Shape | None) -> Training:
    digests, classes = [], []
    for inputs, labels in _read(pairs):
        digests.append(digest(inputs, labels.classes))
        classes.append(labels.classes)
    again = (digest(inputs, labels.classes) for inputs, labels in _read(pairs))
    if any(first != second for first, second in itertools.zip_longest(digests, again)):
        return _one_pass(pairs, shape)

    final_shape, width = fitted_shape(inputs.shape[1:], shape), labels.one_hot_width

    def standardise(inputs: tf.Tensor, label: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        label = tf.argmax(tf.cast(label, tf.float32)) if width else tf.reshape(tf.cast(label, tf.int64), [])
        return tf.reshape(tf.cast(inputs, tf.float32), final_shape), label

    dataset, every = pairs.map(standardise), np.concatenate(classes)
    sample = next(dataset.shard(max(len(every) // _SAMPLE, 1) | 1, 0).batch(_SAMPLE).as_numpy_iterator())
    return Training(dataset, Labels(every, width), sample)


def _one_pass(pairs: tf.data.Dataset, shape: Shape | None) -> Training:
    """Of a dataset that shuffles or augments. It is put in an order of its own, so that shuffling changes no value."""
    batches, size = [], 0
    for inputs, labels in _read(pairs):
        batches.append((inputs, labels.classes))
        if (size := size + inputs.nbytes) > MAX_HELD_BYTES:
            raise InputError("the dataset changes from pass to pass, and is above 8 GB. Leave out its shuffle()")
    training = from_arrays(*in_content_order(*map(np.concatenate, zip(*batches, strict=True))), shape)
    return training._replace(labels=Labels(training.labels.classes, labels.one_hot_width))


def _read(pairs: tf.data.Dataset) -> Iterator[tuple[np.ndarray, Labels]]:
    try:
        for number, batch in enumerate(pairs.batch(_READ_BATCH).as_numpy_iterator()):
            if number * _READ_BATCH >= MAX_EXAMPLES:
                raise InputError(f"the dataset has more than the limit of {MAX_EXAMPLES:,} examples. Does it repeat?")
            yield read_pair(*batch)
    except tf.errors.InvalidArgumentError as error:
        raise InputError(f"the dataset cannot be read as examples of one shape ({error.message[:200]})") from None
