"""Examples of several fields, which the measures see as one vector, and the model gets apart and in their own types."""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

from pgdl_ingestion.files import InputError
from pgdl_measures.data.layouts import ADDED_PADDING, IDS, TOKEN_FIELDS
from pgdl_measures.data.readers.records import Batch, exactly, widened


class Fields:
    def __init__(self, sample: Batch, others: Collection[Any], width: int, padding: int) -> None:
        """Whatever has an entry for each token is padded or cut to `width`, and the ids with the id `padding`."""
        self._fields, self._others, self._padding = sample.fields, others, padding
        columns = self._columns(sample)
        self.dtypes = {key: own.dtype for key, own in columns.items()}
        self._by_token = [key for key, own in columns.items() if sample.fields and own.shape[1:2] == sample.shape]
        self.shapes = {key: own.shape[1:] for key, own in columns.items()}
        self.shapes |= {key: (width, *self.shapes[key][1:]) for key in self._by_token}
        self.are_named = not any(isinstance(key, int) for key in others)

    def joined(self, batch: Batch) -> np.ndarray:
        columns = self._columns(batch)
        for key, shape in self.shapes.items():
            if key in self._by_token and np.shape(columns[key])[1:2] == batch.shape:
                columns[key] = widened(columns[key], shape[0], ADDED_PADDING if key == IDS else 0)
            if columns[key] is None or columns[key].shape[1:] != shape:
                raise InputError(f"the field {key} differs in shape from example to example. Pad it as in training")
        if IDS in columns:
            columns[IDS] = np.where(columns[IDS] == ADDED_PADDING, self._padding, columns[IDS])
        return np.concatenate([exactly(own).reshape(len(own), -1) for own in columns.values()], axis=1)

    def places(self) -> Iterator[tuple[Any, slice, tuple[int, ...]]]:
        """Each field's key, its entries in the vector, and its shape in a batch."""
        start = 0
        for key, shape in self.shapes.items():
            yield key, slice(start, start := start + int(np.prod(shape))), (-1, *shape)

    def _columns(self, batch: Batch) -> dict[Any, np.ndarray]:
        tokens = {key: batch.inputs[..., TOKEN_FIELDS.index(key)].astype(np.int64) for key in self._fields}
        main = tokens or {batch.keyword: batch.inputs.astype(batch.dtype)}
        return main | {key: batch.others[key] for key in self._others}
