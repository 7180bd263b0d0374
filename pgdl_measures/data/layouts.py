"""How the measures' inputs, whose channels are last, become those that a model takes."""

from __future__ import annotations

from typing import Any

import numpy as np

from pgdl_measures.data.rows import Rows

FIRST, LAST, NONE = ("first", "last", "none")

# A model of tokens gets [examples, tokens, these], and after them any embeddings that stand in for the ids' own.
IDS, TYPES, MASK = TOKEN_FIELDS = ("input_ids", "token_type_ids", "attention_mask")
ADDED_PADDING = -1  # in place of an id, where a short example had none


class Layout:
    def __init__(self, channels: str = LAST) -> None:
        self.channels, self._axis = channels, 1 if channels == FIRST else -1  # where the model has them

    @property
    def changes_nothing(self) -> bool:
        return type(self) is Layout and self.channels == LAST

    def from_data(self, batch: np.ndarray) -> np.ndarray:
        return batch[..., None] if self.channels == NONE else np.moveaxis(batch, self._axis, -1)

    def for_model(self, batch: np.ndarray) -> np.ndarray:
        return batch[..., 0] if self.channels == NONE else np.moveaxis(batch, -1, self._axis)

    def rows_for_model(self, inputs: Any, dtype: Any) -> Any:
        """The same for many, made as they are asked for."""
        if self.changes_nothing:
            return np.asarray(inputs, dtype) if isinstance(inputs, np.ndarray) else inputs

        def make(rows: np.ndarray) -> np.ndarray:
            return self.for_model(np.asarray(inputs[rows[0] : rows[-1] + 1])[rows - rows[0]])

        return Rows(len(inputs), make(np.arange(1)).shape[1:], make, dtype)


class Tokens(Layout):
    """Examples have a last axis for all of TOKEN_FIELDS if the data gave `fields`, and are otherwise bare ids."""

    def __init__(self, fields: tuple[str, ...], padding: int | None) -> None:
        super().__init__()
        self.fields, self.padding = fields, padding  # the id that the model's embedding takes for padding, if any

    def for_model(self, batch: np.ndarray) -> np.ndarray:
        ids, types, mask = np.moveaxis(batch, -1, 0) if self.fields else (batch, 0 * batch, np.ones_like(batch))
        is_padding = mask == 0 if self.padding == ADDED_PADDING else ids == ADDED_PADDING  # if it has no id of its own
        ids = np.where(is_padding, self.padding or 0, ids)
        if MASK not in self.fields and self.padding is not None:
            mask = mask * (ids != self.padding)
        return np.stack([ids, types, mask], -1).astype(np.float32)
