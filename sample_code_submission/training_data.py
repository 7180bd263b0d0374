"""Reads the examples that were drawn, within a bound on memory: they stay on the device if they fit, else on disk."""

from __future__ import annotations

import tempfile
import weakref
from typing import Any, Callable, Iterator

import numpy as np
import tensorflow as tf
from correlation import require

KEPT_BYTES = 1_300_000_000
_CHUNK_BYTES = 2**24

RowsAt = Callable[[Any], tf.Tensor]  # from row numbers to those samples


class TrainingData:
    def __init__(self, dataset: tf.data.Dataset) -> None:
        """`dataset` gives single examples, as (input, label)."""
        only_labels = dataset.map(tf.autograph.experimental.do_not_convert(lambda _, label: label))
        batches = [tf.reshape(labels, [-1]) for labels in only_labels.batch(4096)]
        require(batches, "the training set is empty. Give it some examples")
        self._dataset, self.labels = dataset, tf.cast(tf.concat(batches, 0), tf.int64)

    def load(self, indices: np.ndarray) -> RowsAt:
        """Row i is the input of example `indices[i]`. It takes one pass, and holds each example once."""
        distinct, places = np.unique(indices, return_inverse=True)
        (shape,) = (tuple(inputs.shape) for inputs, _ in self._dataset.take(1))
        size = _rows_per_chunk(shape)
        batches = enumerate(inputs for inputs, _ in self._dataset.take(distinct[-1] + 1).batch(size))
        chunks = (tf.cast(tf.gather(x, distinct[distinct // size == n] % size), tf.float32) for n, x in batches)
        if len(distinct) * _row_bytes(shape) > KEPT_BYTES // 2:  # half, beside what is made of them
            read = _on_disk(chunks, shape)
            return lambda rows: read(places[np.asarray(rows)])
        held, places_on_device = tf.concat(list(chunks), 0), tf.constant(places)
        return lambda rows: tf.gather(held, tf.gather(places_on_device, rows))

    def points(self, samples: tf.Tensor) -> tf.Tensor:
        """The coordinates between which distances are taken."""
        return samples

    def keep(self, samples_at: RowsAt, count: int) -> Any:
        """Those samples in float32, for the models: one tensor if it fits, else made anew for each of them."""
        samples = _MadeOnDemand(samples_at, count)
        if count * _row_bytes(samples.shape[1:]) > KEPT_BYTES:
            return samples
        step = _rows_per_chunk(samples.shape[1:])
        return tf.concat([samples[start : start + step] for start in range(0, count, step)], 0)


class _MadeOnDemand:
    def __init__(self, samples_at: RowsAt, count: int) -> None:
        self._samples_at, self._rows = samples_at, np.arange(count)
        self.shape = (count, *self[:1].shape[1:])

    def __getitem__(self, which: Any) -> tf.Tensor:
        return tf.cast(self._samples_at(self._rows[which]), tf.float32)


def _on_disk(chunks: Iterator[tf.Tensor], shape: tuple[int, ...]) -> RowsAt:
    """In a temporary file, since a dataset can only be read from its start."""
    file = tempfile.TemporaryFile()  # noqa: SIM115

    def read(rows: np.ndarray) -> tf.Tensor:
        found = np.empty((len(rows), *shape), np.float32)
        for place, row in enumerate(rows):
            file.seek(int(row) * _row_bytes(shape))
            file.readinto(found[place : place + 1].data)
        return tf.constant(found)

    weakref.finalize(read, file.close)
    try:
        for chunk in chunks:
            file.write(chunk.numpy().tobytes())
        file.flush()
    except OSError as error:
        cause = f"no room for the examples ({error.strerror})"
        raise OSError(f"{tempfile.gettempdir()}: {cause}. Set TMPDIR to a larger disk") from None
    return read


def _row_bytes(shape: tuple[int, ...]) -> int:
    return 4 * int(np.prod(shape))


def _rows_per_chunk(shape: tuple[int, ...]) -> int:
    return min(max(_CHUNK_BYTES // _row_bytes(shape), 1), 4096)
