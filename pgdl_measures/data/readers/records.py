"""Finds the input and the label in whatever a dataset gives, and makes arrays of them."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from pgdl_ingestion.files import InputError
from pgdl_measures.data.layouts import ADDED_PADDING, IDS, MASK, TOKEN_FIELDS
from pgdl_measures.data.readers.checks import read_inputs

MAX_TOKEN_ID = 2**24  # float32 holds every whole number up to here

Columns = dict[str, Any]  # the inputs, by their keys. A bare input's is ""


class Batch(NamedTuple):
    inputs: np.ndarray  # float32, in the data's layout. With `fields`, [examples, tokens, TOKEN_FIELDS]
    labels: np.ndarray  # as they were given
    fields: tuple[str, ...] = ()  # those of TOKEN_FIELDS that the model should get
    keyword: str = ""  # the key of any other input that came in a dict
    has_integer_dtype: bool = False

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one input, as the user knows it."""
        return self.inputs.shape[1 : -1 if self.fields else None]

    @property
    def is_whole(self) -> bool:
        return bool((self.inputs % 1 == 0).all())

    def rows(self, which: Any) -> "Batch":
        return self._replace(inputs=self.inputs[which], labels=self.labels[which])


class Ragged(InputError):
    """Bare lists of whole numbers differ in length, so they can only be tokens."""


def to_array(value: Any) -> np.ndarray:
    if hasattr(value, "requires_grad"):  # PyTorch's, which may be on a GPU or in bfloat16
        value = (value.float() if value.is_floating_point() else value).detach().cpu()
    return np.asarray(value.toarray() if hasattr(value, "toarray") else value)


def split(record: Any, label: str | None) -> tuple[Columns, Any]:
    """One example, or a batch, as its inputs and its label."""
    if isinstance(record, Mapping):
        keys = [key for key in ([label] if label else ["label", "labels"]) if key in record]
        if not keys:
            raise InputError(
                f"the examples have {', '.join(map(str, record))[:200]}, and no {label or 'label'}. Name the label "
                "with pgdl.Examples(data, label=...)"
            )
        return _inputs_in({key: record[key] for key in record if key not in keys}), record[keys[0]]
    if not (isinstance(record, tuple | list) and len(record) > 1):
        raise InputError("the dataset must give pairs of input and label, or dicts. Wrap it so that it does")
    if isinstance(record[0], Mapping):
        return _inputs_in(record[0]), record[1]
    if len(record) == 3 and _shape(record[0]) == _shape(record[1]) and _shape(record[2]) == _shape(record[0])[:-1]:
        is_mask = to_array(record[0]).dtype.kind in "iu" and np.isin(to_array(record[1]), (0, 1)).all()
        if is_mask and (to_array(record[1]).sum(-1) > 1).any():  # unlike one-hot labels, with weights after them
            return {IDS: record[0], MASK: record[1]}, record[2]
    return {"": record[0]}, record[1]


def _shape(value: Any) -> tuple[int, ...]:
    return tuple(getattr(value, "shape", ()))


def _inputs_in(record: Mapping[str, Any]) -> Columns:
    if IDS in record:
        return {key: record[key] for key in TOKEN_FIELDS if key in record}
    keys = ["pixel_values"] if "pixel_values" in record else list(record)
    if len(keys) != 1:
        raise InputError(
            f"the examples have {', '.join(map(str, record))[:200]}, and the model can get only one input, or tokens. "
            "Keep just that one and the label, or tokenize them to input_ids"
        )
    return {keys[0]: record[keys[0]]}


def batch_of(columns: Columns, labels: Any, as_tokens: bool = False) -> Batch:
    """Each column is an array, or a list with an entry per example."""
    labels = _stacked(labels)
    key, values = next(iter(columns.items()))
    if key == IDS or as_tokens:
        return _tokens(columns if key == IDS else {IDS: values}, labels)
    array = _stacked(values)
    if array.dtype.kind in "OUS" and array.size and any(isinstance(cell, str | bytes) for cell in array[:1].flat):
        raise InputError(
            "the inputs hold text. Give them as numbers: as input_ids, or for a scikit-learn pipeline give "
            "pipeline[-1] and pipeline[:-1].transform(inputs)"
        )
    return Batch(read_inputs(array), labels, (), key, array.dtype.kind in "iu")


def _stacked(values: Any) -> np.ndarray:
    if not (isinstance(values, list) and values):
        return to_array(values)
    if all(hasattr(value, "requires_grad") and value.shape == values[0].shape for value in values):
        return to_array(sys.modules["torch"].stack(values))  # far faster than one by one
    arrays = [to_array(value) for value in values]
    if len({array.shape for array in arrays}) > 1:
        raise unlike_shapes(arrays[0].ndim == 1 and arrays[0].dtype.kind in "iu")
    return np.array(arrays)


def unlike_shapes(are_lists_of_integers: bool) -> InputError:
    kind = Ragged if are_lists_of_integers else InputError
    return kind("the dataset cannot be read as examples of one shape. Give every example the same shape")


def _tokens(columns: Columns, labels: np.ndarray) -> Batch:
    rows = {key: [to_array(row).ravel() for row in values] for key, values in columns.items()}
    lengths = [len(row) for row in rows[IDS]]
    if any([len(row) for row in own] != lengths for own in rows.values()) or not min(lengths):
        raise InputError(
            f"some example has no tokens, or its {' and '.join(rows)} differ in length. Drop it, or tokenize it again"
        )
    inputs = widened(np.zeros((len(lengths), 0, len(TOKEN_FIELDS)), np.float32), max(lengths))
    is_given = np.arange(max(lengths)) < np.array(lengths)[:, None]
    inputs[is_given, 2] = 1
    for key, own in rows.items():
        values = np.concatenate(own)
        if (
            values.dtype.kind not in "biuf"
            or (values % 1).any()
            or not 0 <= values.min() <= values.max() <= MAX_TOKEN_ID
        ):
            raise InputError(f"{key} must be whole numbers from 0 to the limit of {MAX_TOKEN_ID:,}")
        inputs[is_given, TOKEN_FIELDS.index(key)] = values
    fields = tuple(key for key in TOKEN_FIELDS if key in rows or (key == MASK and not is_given.all()))
    return Batch(inputs, labels, fields, "", True)


def widened(tokens: np.ndarray, width: int) -> np.ndarray:
    """Padded on the right, or cut."""
    whole = np.zeros((len(tokens), width, len(TOKEN_FIELDS)), np.float32)
    whole[..., 0] = ADDED_PADDING
    whole[:, : tokens.shape[1]] = tokens[:, :width]
    return whole


def joined(batches: Sequence[Batch]) -> Batch:
    inputs, widths = [batch.inputs for batch in batches], {batch.shape for batch in batches}
    fields = tuple(key for key in TOKEN_FIELDS if any(key in batch.fields for batch in batches))
    if fields and len(widths) > 1:
        inputs, fields = [widened(own, *max(widths)) for own in inputs], tuple(dict.fromkeys((*fields, MASK)))
    elif len(widths) > 1:
        raise unlike_shapes(len(batches[0].shape) == 1 and batches[0].has_integer_dtype)
    labels = np.concatenate([batch.labels for batch in batches])
    return batches[0]._replace(inputs=np.concatenate(inputs), labels=labels, fields=fields)
