"""Bounds the memory that a task's examples take: on the device while they are few, else made when asked for."""

from __future__ import annotations

import tempfile
import threading
import weakref
from typing import Any, Callable, Sequence

import numpy as np

KEPT_BYTES = 1_300_000_000  # holds all that `augmentation` needs of CIFAR-10
CHUNK_BYTES = 2**27
_MEASURES_WITH_ROOM = 3  # all that share a worker keep no more than so many could alone

_kept: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


class Rows:
    """Stands for an array of floats. `make(positions)` gives those rows, and the same ones every time."""

    def __init__(self, count: int, row_shape: Sequence[int], make: Callable[..., Any], dtype: Any = np.float32) -> None:
        self.shape, self._make, self.dtype = (count, *row_shape), make, np.dtype(dtype)
        self.nbytes = count * row_bytes(row_shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, which: Any) -> np.ndarray:
        return np.asarray(self._make(np.arange(len(self))[which]), self.dtype)

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        whole, step = np.empty(self.shape, dtype or self.dtype), rows_per_chunk(self.shape[1:])
        for start in range(0, len(self), step):
            whole[start : start + step] = self[start : start + step]
        return whole


def has_room(size: int, share: float = 1.0) -> bool:
    """Whether a measure may keep so many bytes, in a `share` of its own bound."""
    in_all = size + sum(row_bytes(array.shape) for array in list(_kept.values()))
    return size <= share * KEPT_BYTES and in_all <= _MEASURES_WITH_ROOM * KEPT_BYTES


def counted(array: Any) -> Any:
    """It takes up that room for as long as it lives."""
    _kept[id(array)] = array
    return array


def row_bytes(row_shape: Sequence[int]) -> int:
    return 4 * int(np.prod(row_shape))


def rows_per_chunk(row_shape: Sequence[int]) -> int:
    return max(CHUNK_BYTES // row_bytes(row_shape), 1)


def rows_of(array: Any, positions: np.ndarray) -> Any:
    """Those rows of a tensor, or a stand-in for those of anything else."""
    if isinstance(array, (np.ndarray, Rows)):
        return Rows(len(positions), array.shape[1:], lambda rows: array[positions[rows]], array.dtype)
    import tensorflow as tf

    return tf.gather(array, positions)


class Spool(Rows):
    """Rows in a temporary file, since a dataset can only be read from its start."""

    def __init__(self, count: int, row_shape: Sequence[int], dtype: Any = np.float32) -> None:
        file, lock = tempfile.TemporaryFile(), threading.Lock()  # noqa: SIM115

        def read(positions: np.ndarray) -> np.ndarray:
            rows = np.empty((len(positions), row_bytes(row_shape) // 4), dtype)
            with lock:
                for row, position in zip(rows, positions):
                    file.seek(int(position) * row.nbytes)
                    file.readinto(row.data)
            return rows.reshape(len(positions), *row_shape)

        super().__init__(count, row_shape, read, dtype)
        self._file = file
        weakref.finalize(self, file.close)

    def append(self, rows: np.ndarray) -> None:
        try:
            self._file.write(np.ascontiguousarray(rows, self.dtype).data)
            self._file.flush()
        except OSError as error:
            raise OSError(
                f"{tempfile.gettempdir()}: no room for {self.nbytes / 1e9:.1f} GB of examples ({error.strerror}). "
                "Set TMPDIR to a larger disk"
            ) from None
