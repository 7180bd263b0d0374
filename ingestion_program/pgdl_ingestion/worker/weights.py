"""Reads Keras 2 weight files without Keras, so that every Keras version gets the same arrays."""

from __future__ import annotations

import os
from pathlib import Path

import h5py
import numpy as np

from ..files import InputError, require_content

MAX_WEIGHT_BYTES = 8 * 2**30


def read_weights(path: Path) -> list[list[np.ndarray]]:
    """The arrays of each layer that has any, in the model's order. Names are arbitrary, and are ignored."""
    require_content(path)
    try:
        with h5py.File(str(path), "r") as file:
            root = file["model_weights"] if "model_weights" in file and "layer_names" not in file.attrs else file
            groups = [root[name] for name in _names(root, "layer_names")]
            layers = [[_open(group, name) for name in _names(group, "weight_names")] for group in groups]
            if (
                sum(np.prod(array.shape, dtype=float) * array.dtype.itemsize for layer in layers for array in layer)
                > MAX_WEIGHT_BYTES
            ):
                raise InputError(
                    f"{path}: holds more than the limit of {MAX_WEIGHT_BYTES // 2**30} GB of weights."
                    " Use a smaller model."
                )
            return [[_read(array) for array in layer] for layer in layers if layer]
    except KeyError:
        raise InputError(f"{path}: not in the format of Keras 2's save_weights. Save it with tf-keras.") from None
    except (OSError, RuntimeError) as error:
        cause = "the file is truncated" if "truncated" in str(error) else "damaged, or not an HDF5 file"
        raise InputError(f"{path}: {cause}. Restore it, or run `pgdl data fetch` to repair the task.") from None


def _open(group: h5py.Group, name: str) -> h5py.h5d.DatasetID:
    """Through the low-level interface, since a file has many small arrays."""
    return h5py.h5d.open(group.id, os.fsencode(name))


def _read(dataset: h5py.h5d.DatasetID) -> np.ndarray:
    array = np.empty(dataset.shape, dataset.dtype)
    dataset.read(h5py.h5s.ALL, h5py.h5s.ALL, array)
    return array


def _names(group: h5py.Group, attribute: str) -> list[str]:
    # Keras splits a list that overflows HDF5's 64 KB header into numbered attributes.
    numbered = [f"{attribute}{part}" for part in range(len(group.attrs)) if f"{attribute}{part}" in group.attrs]
    return [os.fsdecode(name) for key in numbered or [attribute] for name in group.attrs[key]]
