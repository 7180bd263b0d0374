"""Finds the input and the label in whatever a dataset gives, and makes arrays of them."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from pgdl_ingestion.files import InputError
from pgdl_measures.data.layouts import ADDED_PADDING, IDS, MASK, TOKEN_FIELDS
from pgdl_measures.data.readers.checks import read_inputs

MAX_TOKEN_ID = 2**24  # float32 holds every whole number up to here
NO_TOKEN = (ADDED_PADDING, 0, 0)
_MOST_MEMBERS = 8  # of an input that is a tuple of arrays

Columns = dict[Any, Any]  # the inputs by their keys, with the main one first. A bare input's key is ""
Label = str | int | None  # as declared: a key, or a place in a tuple


class Batch(NamedTuple):
    inputs: np.ndarray  # floats that round nothing, in the data's layout. With `fields`, [examples, tokens, 3]
    labels: np.ndarray  # as they were given
    fields: tuple[str, ...] = ()  # those of TOKEN_FIELDS that the model should get
    keyword: str = ""  # the key of any other input that came in a dict
    dtype: np.dtype = np.dtype(np.int64)  # of the inputs as they were given
    others: Columns = {}  # noqa: RUF012  The further fields, each None unless it is an array of numbers

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one input, as the user knows it."""
        return self.inputs.shape[1 : -1 if self.fields else None]

    @property
    def is_whole(self) -> bool:
        return np.array_equal(self.inputs, np.rint(self.inputs))

    @property
    def may_be_ids(self) -> bool:
        return len(self.shape) == 1 and self.dtype.kind in "iu"

    @property
    def numbers(self) -> Columns:
        return {key: own for key, own in self.others.items() if own is not None}

    def rows(self, which: Any) -> "Batch":
        others = {key: own if own is None else own[which] for key, own in self.others.items()}
        return self._replace(inputs=self.inputs[which], labels=self.labels[which], others=others)


class Ragged(InputError):
    """Bare lists of whole numbers differ in length, so they can only be tokens."""


def to_array(value: Any) -> np.ndarray:
    if hasattr(value, "requires_grad"):  # PyTorch's, which may be on a GPU or in bfloat16
        value = (value.float() if value.is_floating_point() and value.itemsize < 4 else value).detach().cpu()
    return np.asarray(value.toarray() if hasattr(value, "toarray") else value)


def split(record: Any, label: Label) -> tuple[Columns, Any]:
    """One example, or a batch, as its inputs and its label."""
    if isinstance(record, Mapping):
        keys = [key for key in (["label", "labels"] if label is None else [label]) if key in record]
        if not keys:
            raise InputError(
                f"the examples have {', '.join(map(str, record))[:200]}, and no {label or 'label'}. Name the label "
                "with pgdl.Examples(data, label=...)"
            )
        return _main_first({key: record[key] for key in record if key not in keys}), record[keys[0]]
    if not (isinstance(record, tuple | list) and len(record) > 1):
        raise InputError("the dataset must give pairs of input and label, or dicts. Wrap it so that it does")
    place, members = label if isinstance(label, int) else 1, list(record)
    if len(record) == 3 and place in (-1, 1 if label is None else 2) and _are_ids_and_a_mask(*record):
        return {IDS: record[0], MASK: record[1]}, record[2]
    is_in_doubt = not all(isinstance(own, str | Mapping | None) for own in record[2:])  # as a file's name is not
    if (is_in_doubt and not isinstance(label, int)) or not -len(record) <= place < len(record):
        raise InputError(
            f"an example has {len(record)} members. Say which is the label, counting from 0, as in "
            f"pgdl.Examples(data, label=1) for the second or label={len(record) - 1} for the last"
        )
    labels = members.pop(place)
    if isinstance(members[0], Mapping):
        return _main_first(members[0]), labels
    if _are_several(members[0], labels):
        members = list(members[0])
    return {"": members[0], **dict(enumerate(members[1:], 1))}, labels


def copied(columns: Columns, labels: Any) -> tuple[Columns, Any]:
    """A dataset may fill the same arrays again for its next example or batch."""

    def copy(own: Any) -> Any:
        return own.copy() if isinstance(own, np.ndarray | list) else own.clone() if hasattr(own, "clone") else own

    return {key: copy(own) for key, own in columns.items()}, copy(labels)


def _are_ids_and_a_mask(ids: Any, mask: Any, labels: Any) -> bool:
    if not (_shape(ids) == _shape(mask) != () and _shape(labels) == _shape(ids)[:-1]):
        return False
    is_mask = to_array(ids).dtype.kind in "iu" and np.isin(to_array(mask), (0, 1)).all()
    return bool(is_mask and (to_array(mask).sum(-1) > 1).any())  # unlike one-hot labels, with weights after them


def _are_several(inputs: Any, labels: Any) -> bool:
    """Whether it is a tuple of the model's arguments, and not a list with an array for each example."""
    is_short = isinstance(inputs, tuple | list) and 1 < len(inputs) <= _MOST_MEMBERS
    if not (is_short and all(hasattr(own, "shape") for own in inputs) and _shape(inputs[0])):
        return False
    return np.shape(labels)[:1] != (len(inputs),) or isinstance(inputs, tuple)


def _shape(value: Any) -> tuple[int, ...]:
    return tuple(getattr(value, "shape", ()))


def _main_first(record: Mapping[Any, Any]) -> Columns:
    if not record:
        raise InputError("the examples have only a label. Give their inputs too")
    named = [key for key in (IDS, "pixel_values") if key in record]
    main = (named or sorted(record, key=lambda key: -np.prod(_shape(record[key]))))[0]
    return {main: record[main], **record}


def batch_of(columns: Columns, labels: Any, as_tokens: bool = False) -> Batch:
    """Each column is an array, or a list with an entry per example."""
    labels, (key, values) = _stacked(labels), next(iter(columns.items()))
    tokens = {key: columns[key] for key in TOKEN_FIELDS if key in columns} if key == IDS else {}
    lengths = [np.shape(own)[:1] for own in values] if tokens and isinstance(values, list) else []
    others = {name: _numbers(own, lengths) for name, own in columns.items() if name != key and name not in tokens}
    if tokens or as_tokens:
        return _tokens(tokens or {IDS: values}, labels)._replace(others=others)
    array = _stacked(values)
    if array.dtype.kind in "OUS" and array.size and any(isinstance(cell, str | bytes) for cell in array[:1].flat):
        raise InputError("the inputs hold text. Give them as numbers, such as input_ids")
    floats = read_inputs(array)
    if array.dtype.kind in "iuf" and array.itemsize > 2 and floats is not array and (floats != array).any():
        floats = exactly(array)
    return Batch(floats, labels, (), str(key), array.dtype, others)


def exactly(array: np.ndarray) -> np.ndarray:
    if array.dtype.kind in "iu" and max(int(array.max()), -int(array.min())) > 2**53:
        raise InputError("some inputs are whole numbers beyond the limit of 2**53. Number them anew, from 0")
    return np.asarray(array, np.float64)


def _numbers(values: Any, lengths: list[Any]) -> np.ndarray | None:
    """A field beside the main one, which may be anything."""
    first = values[0] if isinstance(values, list) else values
    if not (hasattr(first, "dtype") or isinstance(first, list | tuple | int | float)):
        return None
    try:
        rows = [to_array(own)[None] for own in values] if isinstance(values, list) else [to_array(values)]
    except ValueError:
        return None
    return _concatenated(rows, lengths) if all(own.dtype.kind in "biuf" for own in rows) else None


def _concatenated(arrays: Sequence[Any], lengths: list[Any]) -> np.ndarray | None:
    """Those with an entry for each token, as `lengths` shows, are padded with zeros."""
    if any(own is None for own in arrays):
        return None
    if [own.shape[1:2] for own in arrays] == lengths:
        width = max(lengths)[0]
        arrays = [widened(own, width) for own in arrays]
    return np.concatenate(arrays) if len({own.shape[1:] for own in arrays}) == 1 else None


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
    inputs = widened(np.zeros((len(lengths), 0, len(TOKEN_FIELDS)), np.float32), max(lengths), NO_TOKEN)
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
    return Batch(inputs, labels, fields)


def widened(array: np.ndarray, width: int, padding: Any = 0) -> np.ndarray:
    """Its second axis is padded on the right, or cut."""
    whole = np.full((len(array), width, *array.shape[2:]), padding, array.dtype)
    whole[:, : array.shape[1]] = array[:, :width]
    return whole


def joined(batches: Sequence[Batch]) -> Batch:
    inputs, widths = [batch.inputs for batch in batches], {batch.shape for batch in batches}
    fields = tuple(key for key in TOKEN_FIELDS if any(key in batch.fields for batch in batches))
    if fields and len(widths) > 1:
        inputs = [widened(own, max(widths)[0], NO_TOKEN) for own in inputs]
        fields = tuple(dict.fromkeys((*fields, MASK)))
    elif len(widths) > 1:
        raise unlike_shapes(batches[0].may_be_ids)
    labels = np.concatenate([batch.labels for batch in batches])
    lengths = [batch.shape for batch in batches if fields]
    others = {key: _concatenated([batch.others.get(key) for batch in batches], lengths) for key in batches[0].others}
    dtype = np.result_type(*{batch.dtype for batch in batches})
    return Batch(np.concatenate(inputs), labels, fields, batches[0].keyword, dtype, others)
