"""A user's training data as a `TrainingSet`: checked in one pass, and after that read only where it is needed."""

import contextlib
import weakref
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pgdl_ingestion.files import InputError
from pgdl_measures.data.examples import TrainingSet, as_tensor
from pgdl_measures.data.layouts import MASK, Layout
from pgdl_measures.data.readers.checks import MAX_HELD_BYTES, Labels, digest, read_labels
from pgdl_measures.data.readers.records import Batch, Ragged, joined, unlike_shapes, widened
from pgdl_measures.data.readers.sources import MAX_EXAMPLES, Held, Source

# The measures' work on the latest training set, under all that it depends on. It goes when the user's data does.
_latest: dict[Any, dict[Any, Any]] = {}


@dataclass
class Scan:
    source: Source
    first: Batch
    labels: Labels
    checksum: int
    longest: int = 0  # of tokens: the width up to the last one that is not padding
    widest: int = 0
    order: np.ndarray | None = field(default=None)  # of the source's examples, if it has none of its own


def scan(source: Source, class_names: np.ndarray | None) -> Scan:
    """`class_names` are the labels that a model's outputs stand for, if it knows them."""
    try:
        return _scan(source, class_names)
    except Ragged:
        if source.as_tokens or not source.can_be_read_again:
            raise
        source.as_tokens = True
        return _scan(source, class_names)


def first_batch(source: Source) -> Batch:
    try:
        batch = next(source.batches(), None)
    except Ragged:
        source.as_tokens = True
        batch = next(source.batches(), None)
    if batch is None:
        raise InputError("the dataset is empty. Give the training examples")
    return batch


def _scan(source: Source, class_names: np.ndarray | None) -> Scan:
    if source.count is not None:
        return _one_pass(source, class_names)
    if source.can_be_read_again and source.has_order:
        found = _one_pass(source, class_names)
        if (
            any(key[0] == found.checksum for key in _latest)
            or _one_pass(source, class_names).checksum == found.checksum
        ):
            return found
    held = _held(source)
    held.has_order = source.has_order and not source.can_be_read_again
    return _one_pass(held, class_names)


def _one_pass(source: Source, class_names: np.ndarray | None) -> Scan:
    first, checksum, count, longest = None, 0, 0, 0
    labels: list[Labels] = []
    digests: list[bytes] = []
    shapes, fields = set(), dict[str, None]()
    for batch in source.batches():
        first = first or batch.rows(slice(4))
        labels.append(read_labels(batch.labels if class_names is None else _numbered(batch.labels, class_names)))
        checksum = zlib.crc32(
            labels[-1].classes.tobytes(), zlib.crc32(np.ascontiguousarray(batch.inputs).data, checksum)
        )
        digests += [] if source.has_order else map(digest, batch.inputs, labels[-1].classes)
        shapes.add(batch.shape)
        fields |= dict.fromkeys(batch.fields + (MASK,) * (bool(batch.fields) and len(shapes) > 1))
        if batch.fields:
            longest = max(longest, 1 + int(np.flatnonzero(batch.inputs[..., 2].any(axis=0)).max(initial=0)))
        elif len(shapes) > 1:
            raise unlike_shapes(len(batch.shape) == 1 and batch.has_integer_dtype)
        if max(count := count + len(batch.labels), source.count or 0) > MAX_EXAMPLES:
            raise InputError(f"the dataset has more than the limit of {MAX_EXAMPLES:,} examples. Does it repeat?")
    if first is None:
        raise InputError("the dataset is empty. Give the training examples")
    classes = np.concatenate([own.classes for own in labels])
    order = None if source.has_order else np.array(sorted(range(count), key=digests.__getitem__))
    if order is not None:
        classes, checksum = classes[order], zlib.crc32(b"".join(sorted(digests)))
    first, widest = first._replace(fields=tuple(fields)), max(shapes)[0] if fields else 0
    return Scan(source, first, Labels(classes, labels[0].one_hot_width), checksum, longest, widest, order)


def _held(source: Source) -> Held:
    """One pass of a dataset that shuffles or augments, or that may give only one."""
    batches, size, count = [], 0, 0
    for batch in source.batches():
        batches.append(batch)
        size, count = size + batch.inputs.nbytes, count + len(batch.labels)
        if size > MAX_HELD_BYTES or count > MAX_EXAMPLES:
            raise InputError(
                f"the dataset must be held in memory, and is above the limit of 8 GB or {MAX_EXAMPLES:,} examples. "
                "Leave out any shuffle() and repeat(), or give a dataset that can be indexed"
            )
    if not batches:
        raise InputError("the dataset is empty. Give the training examples")
    return Held(joined(batches))


def _numbered(labels: np.ndarray, class_names: np.ndarray) -> np.ndarray:
    numbers = {name: number for number, name in enumerate(class_names.tolist())}
    if unknown := [label for label in labels.ravel().tolist() if label not in numbers]:
        raise InputError(
            f"the label {unknown[0]!r} is not among the model's classes, {list(numbers)[:10]}. "
            "Give the labels that it was fitted on"
        )
    return np.reshape([numbers[label] for label in labels.ravel().tolist()], labels.shape)


class UserTrainingSet(TrainingSet):
    def __init__(self, found: Scan, kind: str, layout: Layout, width: int = 0, for_tensorflow: bool = False) -> None:
        """`width` is the number of tokens that each example is padded or cut to."""
        self._found, self._layout, self._width, self._for_tensorflow = found, layout, width, for_tensorflow
        self.kind, self.labels, self.checksum, self.work = kind, found.labels.classes, found.checksum, {}
        self.shape = self._arranged(found.first).shape[1:]

    def share_work(self, holder: Any) -> None:
        """With earlier calls on the same examples, for as long as `holder` lives."""
        found, layout = self._found, self._layout
        key = found.checksum, len(self.labels), self.shape, self.kind, layout.channels, self._for_tensorflow
        with contextlib.suppress(TypeError):  # a list cannot be watched, and its work is not kept
            if key not in _latest:
                _latest.clear()
                weakref.finalize(holder[0] if isinstance(holder, tuple) else holder, _latest.pop, key, None)
            self.work = _latest.setdefault(key, self.work)

    def chunks(self, indices: np.ndarray) -> Iterator[np.ndarray]:
        order, source = self._found.order, self._found.source
        if order is None:
            yield from map(self._arranged, source.batches(indices))
        else:
            for start in range(0, len(indices), 64):
                own = order[indices[start : start + 64]]
                yield np.concatenate(list(map(self._arranged, source.batches(np.sort(own)))))[own.argsort().argsort()]

    def on_device(self, inputs: np.ndarray) -> Any:
        return as_tensor(inputs) if self._for_tensorflow else inputs

    def _arranged(self, batch: Batch) -> np.ndarray:
        return widened(batch.inputs, self._width) if batch.fields else self._layout.from_data(batch.inputs)
