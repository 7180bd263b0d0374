"""The one reader of users' training data. Whatever form it has, a source gives it in batches, and copies no more."""

import contextlib
import itertools
import math
import random
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from pgdl_ingestion.files import InputError
from pgdl_measures.data.readers.records import Batch, Columns, Label, batch_of, copied, joined, split, to_array

MAX_EXAMPLES = 20_000_000
_BATCH_BYTES = 2**24
_STREAMED_AT_ONCE = 256
_READ_TWICE = 64


class Source:
    count: int | None = None  # known for those that can be read in any order
    has_order = True  # if not, the examples get one that follows from their content, which no shuffle changes
    can_be_read_again = True
    as_tokens = False
    is_cut = False  # from a dataset without end
    table: Any = None  # a `Table`, or a sparse matrix, if the model is to get its inputs in that form

    def batches(self, indices: np.ndarray | None = None) -> Iterator[Batch]:
        """Of all examples, or of those at `indices`, which are sorted."""
        indices, start, size = np.arange(self.count or 0) if indices is None else indices, 0, 4
        while start < len(indices):
            yield (batch := self._read(indices[start : start + size]))
            start, size = start + size, min(max(_BATCH_BYTES // batch.inputs[0].nbytes, 1), 4096)

    def augments(self) -> bool:
        """Whether two reads of one example differ."""
        return False

    def _read(self, indices: np.ndarray) -> Batch:
        raise NotImplementedError


@contextlib.contextmanager
def undisturbed() -> Iterator[None]:
    """The user's random numbers go on as if there had been no call."""
    with contextlib.ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())
        if torch := sys.modules.get("torch"):
            stack.enter_context(torch.random.fork_rng([]))
        yield


def is_a(thing: Any, package: str, *names: str) -> bool:
    """Without importing the package."""
    return any(kind.__module__.startswith(package) and kind.__name__ in names for kind in type(thing).__mro__)


def open_source(
    data: Any, label: Label, input_rank: int | None, most: int | None, takes_tables: bool = False
) -> Source:
    """`input_rank` is one example's, if the model says. `most` is all that is read of a dataset without end."""
    if is_a(data, "tensorflow", "DatasetV2"):
        return _tf_data(data, label, input_rank, most)
    if is_a(data, "torch", "DataLoader"):
        return _loader(data, label, input_rank)
    if is_a(data, "pandas", "DataFrame"):
        name = next((name for name in (["label", "labels"] if label is None else [label]) if name in data), None)
        if name is None:
            return _Arrays(dict.fromkeys(data), label, takes_tables)
        data, label = (data.drop(columns=name), data[name]), None
    is_tuple = isinstance(data, tuple | list) and 1 < len(data) <= (3 if label is None or isinstance(data, list) else 9)
    if (is_tuple and not isinstance(data[1], Mapping)) or isinstance(data, Mapping):
        return _Arrays(data, label, takes_tables)
    if is_a(data, "keras", "PyDataset") or is_a(data, "tf_keras", "Sequence"):
        return _Stream(
            lambda: (_unweighted(data[n], label) for n in range(len(data))), label, input_rank, has_order=False
        )
    if (
        is_a(data, "torch", "IterableDataset")
        or is_a(data, "datasets", "IterableDataset")
        or isinstance(data, Iterator)
    ):
        return _Stream(lambda: data, label, input_rank, once=True)
    if (
        hasattr(data, "__getitem__")
        and hasattr(data, "__len__")
        and not hasattr(data, "dtype")
        and not isinstance(data, str)
    ):
        return _Items(data, range(len(data)), label)
    raise InputError(
        f"the data is a {type(data).__name__}. Give a pair of inputs and labels, a DataFrame, "
        "or a dataset of pairs or dicts"
    )


class _Arrays(Source):
    """A pair of arrays, or a dict of them. They may be tensors, sparse, or mapped from a file."""

    def __init__(self, data: Any, label: Label, takes_tables: bool) -> None:
        if is_a(data, "datasets", "DatasetDict"):
            raise InputError(f"the data has the splits {', '.join(data)}. Give the one that the model was trained on")
        columns, labels = split(data, label)
        inputs: Any = columns.get("")
        if is_a(inputs, "pandas", "DataFrame") and "input_ids" in inputs:
            columns = split((dict(inputs.items()), labels), None)[0]
        elif takes_tables and _is_a_table(inputs):
            from pgdl_measures.data.readers.tables import Table

            self.table = Table(inputs)
            columns[""] = self.table.numbers
        elif takes_tables and hasattr(inputs, "tocsr"):
            self.table = inputs
        self._labels = to_array(labels)
        self.count = (*self._labels.shape, 0)[0]
        if (count := _length(main := _indexable(next(iter(columns.values()))))) != self.count:
            raise InputError(f"there are {count} inputs and {self.count} labels. Give one label for each")
        self._columns = {
            key: main if not place else _indexable(own) if _length(own) == count else [None] * count
            for place, (key, own) in enumerate(columns.items())
        }

    def _read(self, indices: np.ndarray) -> Batch:
        columns = {
            key: [own[index] for index in indices] if isinstance(own, list) else own[indices]
            for key, own in self._columns.items()
        }
        return batch_of(columns, self._labels[indices], self.as_tokens)


def _is_a_table(inputs: Any) -> bool:
    """Unlike an array of numbers, or lists of tokens."""
    if isinstance(inputs, np.ndarray) and inputs.ndim == 2:
        return inputs.dtype.kind in "OUS"
    first = next(iter(inputs), None) if isinstance(inputs, list | tuple) or getattr(inputs, "ndim", 0) == 1 else None
    cells = first if isinstance(first, list | tuple) else [first]
    return is_a(inputs, "pandas", "DataFrame") or any(isinstance(own, str | bytes | dict) for own in cells)


def _unweighted(record: Any, label: Label) -> Any:
    """In the forms that Keras trains on, floats in the third place are the examples' weights."""
    is_weighted = label is None and isinstance(record, tuple) and len(record) == 3
    return record[:2] if is_weighted and to_array(record[2]).dtype.kind == "f" else record


def _length(values: Any) -> int:
    """0 for what has no entry for each example."""
    return (*values.shape, 0)[0] if hasattr(values, "shape") else len(values) if isinstance(values, Sequence) else 0


def _indexable(values: Any) -> Any:
    if hasattr(values, "tocsr"):
        return values.tocsr()
    if is_a(values, "pandas", "Series") or not hasattr(values, "shape"):
        return list(values)
    if isinstance(values, np.ndarray) and values.dtype == object and values.ndim == 1:
        return list(values)
    return values if hasattr(values, "requires_grad") or is_a(values, "h5py", "Dataset") else np.asarray(values)


class Held(Source):
    def __init__(self, batch: Batch) -> None:
        self.whole, self.count = batch, len(batch.labels)

    def _read(self, indices: np.ndarray) -> Batch:
        return self.whole.rows(indices)


class Subsample(Source):
    """Some examples of a source that can be read in any order, drawn at random."""

    def __init__(self, whole: Source, count: int) -> None:
        self._whole, self.count, self.table, self.augments = whole, count, whole.table, whole.augments  # type: ignore[method-assign]
        self._chosen = np.sort(np.random.default_rng(0).choice(whole.count or 0, count, replace=False))

    def _read(self, indices: np.ndarray) -> Batch:
        self._whole.as_tokens = self.as_tokens
        return joined(list(self._whole.batches(self._chosen[indices])))


class _Items(Source):
    """A map-style dataset. A random transform draws the same for an example and a `draw`, whenever that is read."""

    def __init__(self, data: Any, members: Sequence[int], label: Label, collate: Any = None) -> None:
        self._data, self._members, self._label, self._collate = data, members, label, collate
        self.count = len(members)

    def augments(self) -> bool:
        chosen = np.random.default_rng(0).permutation(self.count or 0)[:_READ_TWICE]
        pairs = ((self._read(index[None], draw).inputs for draw in (0, 1)) for index in chosen)
        return any(not np.array_equal(first, second, equal_nan=True) for first, second in pairs)

    @undisturbed()
    def _read(self, indices: np.ndarray, draw: int = 0) -> Batch:
        torch, records = sys.modules.get("torch"), []
        for index in (int(self._members[index]) for index in indices):
            random.seed(seed := index + draw * MAX_EXAMPLES)
            np.random.seed(seed)
            if torch is not None:
                torch.default_generator.manual_seed(seed)
            records.append(copied(*self._record(self._data[index])))
        return _batch_of_examples(records, self.as_tokens)

    def _record(self, item: Any) -> tuple[Columns, Any]:
        if self._collate is None:
            return split(item, self._label)
        columns, labels = split(self._collate([item]), self._label)  # alone, so that no other example pads it
        if len(next(iter(columns.values()))) != 1 or len(labels) != 1:
            raise InputError("the loader's batches do not have the examples on their first axis. Make it batch-first")
        return {key: own[0] if _length(own) == 1 else None for key, own in columns.items()}, labels[0]


def _batch_of_examples(records: Sequence[tuple[Columns, Any]], as_tokens: bool) -> Batch:
    if len({next(iter(columns)) for columns, _ in records}) > 1:
        raise InputError("the examples do not all have the same keys. Give each the same ones")
    columns = {key: [own.get(key) for own, _ in records] for key in {key: 0 for own, _ in records for key in own}}
    return batch_of(columns, [label for _, label in records], as_tokens)


def _loader(loader: Any, label: Label, input_rank: int | None) -> Source:
    """Its dataset, with each example once: a sampler's weights, shards and shuffles are only ways to train on it."""
    import torch.utils.data as kinds

    if isinstance(loader.dataset, kinds.IterableDataset) or loader.batch_sampler is None:
        return _Stream(lambda: loader, label, input_rank, has_order=False, once=True)
    sampler = loader.batch_sampler.sampler if type(loader.batch_sampler) is kinds.BatchSampler else None
    members: Sequence[int]
    if isinstance(sampler, kinds.WeightedRandomSampler):
        members = np.flatnonzero(to_array(sampler.weights)).tolist()
    elif isinstance(sampler, kinds.SubsetRandomSampler):
        members = sorted(map(int, sampler.indices))
    elif type(sampler) in (kinds.SequentialSampler, kinds.RandomSampler):
        members = range(len(sampler.data_source))  # type: ignore[union-attr]
    elif isinstance(sampler, kinds.DistributedSampler):
        members = range(len(loader.dataset))
    else:
        members = _drawn(sampler, loader.batch_sampler)
    source = _Items(
        loader.dataset, members, label, None if loader.collate_fn is kinds.default_collate else loader.collate_fn
    )
    source.has_order = type(sampler).__module__.startswith("torch.")
    return source


def _drawn(sampler: Any, batch_sampler: Any) -> list[int]:
    def draw() -> list[int]:
        indices = itertools.chain.from_iterable(batch_sampler) if sampler is None else sampler
        return sorted(map(int, itertools.islice(indices, MAX_EXAMPLES)))

    members = draw()
    if members != draw() or len(set(members)) < len(members) or hasattr(sampler or batch_sampler, "num_replicas"):
        raise InputError(
            "the loader's sampler repeats examples or draws only some, so it does not show the training set. Give "
            "loader.dataset, or a Subset of it"
        )
    return members


class _Stream(Source):
    """Whatever can only be read from its start, as single examples or as batches."""

    def __init__(
        self,
        records: Callable[[], Iterable[Any]],
        label: Label,
        input_rank: int | None,
        has_order: bool = True,
        once: bool = False,
    ) -> None:
        self._records, self._label, self._input_rank = records, label, input_rank
        self.has_order, self.can_be_read_again = has_order, not once

    def batches(self, indices: np.ndarray | None = None) -> Iterator[Batch]:
        start = 0
        for batch in self._all():
            end = start + len(batch.labels)
            here = None if indices is None else indices[slice(*np.searchsorted(indices, [start, end]))] - start
            if here is None or len(here):
                yield batch if here is None else batch.rows(here)
            if indices is not None and (start := end) > indices[-1]:
                return

    def _all(self) -> Iterator[Batch]:
        records: Iterator[tuple[Columns, Any]] = (copied(*split(own, self._label)) for own in self._records())
        first = list(itertools.islice(records, 8))
        records = itertools.chain(first, records)
        if first and are_batches(first, self._input_rank):
            yield from (batch_of(*record, self.as_tokens) for record in records)
        elif first:
            size = _per_batch(first[0][0])
            while chunk := list(itertools.islice(records, size)):
                yield _batch_of_examples(chunk, self.as_tokens)


def _per_batch(example: Columns) -> int:
    return min(max(_BATCH_BYTES // max(to_array(next(iter(example.values()))).nbytes, 1), 1), _STREAMED_AT_ONCE)


def are_batches(records: Sequence[tuple[Columns, Any]], input_rank: int | None) -> bool:
    """A list of labels may also be one one-hot label. A wrong answer gives a shape that the model refuses."""
    shape, labels = to_array(next(iter(records[0][0].values()))).shape, [to_array(label) for _, label in records]
    if labels[0].ndim == 0 or shape[:1] != labels[0].shape[:1]:
        return False
    if input_rank is not None and len(shape) != input_rank:
        return len(shape) > input_rank
    return not all(
        own.ndim == 1 and len(own) == shape[0] > 1 and np.isclose(np.float32(own).sum(), 1) for own in labels
    )


def _tf_data(dataset: Any, label: Label, input_rank: int | None, most: int | None) -> Source:
    import tensorflow as tf

    is_endless = bool(dataset.cardinality() == tf.data.INFINITE_CARDINALITY)
    if is_endless and most is None:
        raise InputError("the dataset repeats without end. Leave out its repeat()")
    first = [split(_unweighted(record, label), label) for record in dataset.take(8).as_numpy_iterator()]
    is_batched = bool(first) and are_batches(first, input_rank)
    if is_endless:
        dataset, is_batched = (dataset.unbatch() if is_batched else dataset).take(most), False
    # TensorFlow batches far faster, but only examples of one shape, which lists of tokens need not have.
    inputs = to_array(next(iter(first[0][0].values()))) if first else np.zeros(0)
    if first and not is_batched and not (inputs.ndim == 1 and inputs.dtype.kind in "iu"):
        dataset, is_batched = dataset.batch(_per_batch(first[0][0])), True

    source = _TfData(dataset, label, 0 if is_batched else input_rank)
    source.is_cut = is_endless
    return source


class _TfData(_Stream):
    def __init__(self, dataset: Any, label: Label, input_rank: int | None) -> None:
        super().__init__(lambda: _tf_records(dataset, label), label, input_rank)
        self._dataset = dataset

    def augments(self) -> bool:
        """Once a seed is set, each pass draws the same numbers. But within one pass the draws go on."""
        per_record = len(next(self.batches()).labels) if self._input_rank == 0 else 1
        start = self._dataset.take(math.ceil(_READ_TWICE / per_record))
        twice = _TfData(start.repeat(2), self._label, self._input_rank)
        twice.as_tokens = self.as_tokens
        both = joined(list(twice.batches()))
        inputs, labels = (np.array_split(own, 2) for own in (both.inputs, both.labels))
        return np.array_equal(labels[0], labels[1]) and not np.array_equal(inputs[0], inputs[1], equal_nan=True)


def _tf_records(dataset: Any, label: Label) -> Iterator[Any]:
    import tensorflow as tf

    try:
        yield from (_unweighted(record, label) for record in dataset.as_numpy_iterator())
    except tf.errors.InvalidArgumentError as error:
        raise InputError(
            f"the dataset cannot be read as examples of one shape ({error.message[:200]}). Resize or pad them to one"
        ) from None
