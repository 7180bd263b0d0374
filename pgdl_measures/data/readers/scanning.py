"""A user's training data as a `TrainingSet`: checked in one pass, and after that read only where it is needed."""

import contextlib
import itertools
import weakref
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from pgdl_ingestion.files import InputError
from pgdl_measures.data.examples import IMAGES, TrainingSet, as_tensor, is_sorted_by_class
from pgdl_measures.data.layouts import MASK, Layout
from pgdl_measures.data.readers.checks import MAX_HELD_BYTES, Labels, digest, read_labels
from pgdl_measures.data.readers.fields import Fields
from pgdl_measures.data.readers.records import NO_TOKEN, Batch, Ragged, joined, unlike_shapes, widened
from pgdl_measures.data.readers.sources import MAX_EXAMPLES, Held, Source, Subsample

_SAMPLE, _LEAST_SAMPLE, _SAMPLE_BYTES = 64, 8, 2**25
_NEW_BY_CHANCE = 0.1  # of a second pass, since a shuffled stream may drop its last batch

# The measures' work on the latest training set, under all that it depends on. It goes when the user's data does.
_latest: dict[Any, dict[Any, Any]] = {}


@dataclass
class Scan:
    source: Source
    sample: Batch  # drawn from all examples, with their classes' numbers as the labels
    labels: Labels
    checksum: int
    longest: int  # of tokens: the width up to the last one that is not padding
    widest: int
    order: np.ndarray | None  # of the source's examples, if it has none of its own
    is_finite: bool
    augments: bool = False


def scan(source: Source, class_names: np.ndarray | None) -> Scan:
    """`class_names` are the labels that a model's outputs stand for, if it knows them."""
    try:
        found = _scan(source, class_names)
    except Ragged:
        if source.as_tokens or not source.can_be_read_again:
            raise
        source.as_tokens = True
        found = _scan(source, class_names)
    if source.is_cut and is_sorted_by_class(found.labels.classes):
        raise InputError("the dataset repeats without end, and its start is sorted by class. Leave out its repeat()")
    return found


def some_examples(source: Source) -> Batch:
    """Without a pass over all. Labels that are no classes become 0, since they only help to find the logits."""
    source = Subsample(source, _LEAST_SAMPLE) if (source.count or 0) > _LEAST_SAMPLE else source
    try:
        batch = _joined(list(itertools.islice(source.batches(), 2))).rows(slice(_LEAST_SAMPLE))
    except Ragged:
        if source.as_tokens:
            raise
        source.as_tokens = True
        return some_examples(source)
    with contextlib.suppress(InputError):
        return batch._replace(labels=read_labels(batch.labels).classes)
    return batch._replace(labels=np.zeros(len(batch.labels), int))


def _joined(batches: list[Batch]) -> Batch:
    if not batches:
        raise InputError("the dataset is empty. Give the training examples")
    return joined(batches)


def _scan(source: Source, class_names: np.ndarray | None) -> Scan:
    if source.count is not None:
        found = _one_pass(source, class_names)
        found.augments = source.augments()
        return found
    if source.can_be_read_again and source.has_order:
        found = _one_pass(source, class_names)
        is_known = any(key[0] == found.checksum for key in _latest)
        if is_known or _one_pass(source, class_names).checksum == found.checksum:
            found.augments = source.augments()
            return found
    held = _held(source)
    held.has_order = source.has_order and not source.can_be_read_again
    found, seen = _one_pass(held, class_names), set(_contents(held.whole))
    again = itertools.islice((own for batch in source.batches() for own in _contents(batch)), 4 * _SAMPLE)
    found.augments = bool(np.mean([own not in seen for own in again] or 0) > _NEW_BY_CHANCE)
    return found


def _contents(batch: Batch) -> Iterator[int]:
    """Of each input, however much padding its batch gave it."""
    rows = batch.inputs[..., 0] * batch.inputs[..., 2] if batch.fields else batch.inputs
    return (hash(np.float32(row[row != 0] if batch.fields else row).tobytes()) for row in rows)


def _one_pass(source: Source, class_names: np.ndarray | None) -> Scan:
    checksum, count, longest, is_finite = getattr(source.table, "checksum", 0), 0, 0, True
    labels, digests, shapes, fields = list[Labels](), list[bytes](), set(), dict[str, None]()
    rng, drawn, ranks = np.random.default_rng(0), list[Batch](), np.zeros(0)
    for batch in source.batches():
        labels.append(read_labels(batch.labels if class_names is None else _numbered(batch.labels, class_names)))
        numbers = batch.numbers.values()
        for array in (batch.inputs, labels[-1].classes, *numbers):
            checksum = zlib.crc32(np.ascontiguousarray(array).data, checksum)
        digests += [] if source.has_order else map(digest, batch.inputs, labels[-1].classes, *numbers)
        is_finite &= bool(np.isfinite(batch.inputs.min()) and np.isfinite(batch.inputs.max()))
        shapes.add(batch.shape)
        fields |= dict.fromkeys(batch.fields + (MASK,) * (bool(batch.fields) and len(shapes) > 1))
        if batch.fields:
            longest = max(longest, 1 + int(np.flatnonzero(batch.inputs[..., 2].any(axis=0)).max(initial=0)))
        elif len(shapes) > 1:
            raise unlike_shapes(batch.may_be_ids)
        if max(count := count + len(batch.labels), source.count or 0) > MAX_EXAMPLES:
            raise InputError(f"the dataset has more than the limit of {MAX_EXAMPLES:,} examples. Does it repeat?")
        # Each example draws a rank, and those with the lowest so far are the sample. It has the widest type of all.
        size = np.clip(_SAMPLE_BYTES // batch.inputs[0].nbytes, _LEAST_SAMPLE, _SAMPLE)
        own = rng.random(len(batch.labels))
        chosen = np.flatnonzero(own < (ranks[-1] if len(ranks) >= size else 1))
        best = (ranks := np.append(ranks, own[chosen])).argsort()[:size]
        drawn = [joined([*drawn, batch._replace(labels=labels[-1].classes).rows(chosen)]).rows(best)]
        ranks = ranks[best]
    sample, widest = _joined(drawn)._replace(fields=tuple(fields)), max(shapes)[0] if fields else 0
    classes = np.concatenate([own.classes for own in labels])
    order = None if source.has_order else np.array(sorted(range(count), key=digests.__getitem__))
    if order is not None:
        classes, checksum = classes[order], zlib.crc32(b"".join(sorted(digests)))
    return Scan(source, sample, Labels(classes, labels[0].one_hot_width), checksum, longest, widest, order, is_finite)


def _held(source: Source) -> Held:
    """One pass of a dataset that shuffles or augments, or that may give only one."""
    batches, size, count = [], 0, 0
    for batch in source.batches():
        batches.append(batch)
        size += sum(own.nbytes for own in (batch.inputs, *batch.numbers.values()))
        if size > MAX_HELD_BYTES or (count := count + len(batch.labels)) > MAX_EXAMPLES:
            raise InputError(
                f"the dataset must be held in memory, and is above the limit of 8 GB or {MAX_EXAMPLES:,} examples. "
                "Leave out any shuffle() and repeat(), or give a dataset that can be indexed"
            )
    return Held(_joined(batches))


def _numbered(labels: np.ndarray, class_names: np.ndarray) -> np.ndarray:
    numbers = {name: number for number, name in enumerate(class_names.tolist())}
    if unknown := [label for label in labels.ravel().tolist() if label not in numbers]:
        raise InputError(
            f"the label {unknown[0]!r} is not among the model's classes, {list(numbers)[:10]}. "
            "Give the labels that it was fitted on"
        )
    return np.reshape([numbers[label] for label in labels.ravel().tolist()], labels.shape)


class UserTrainingSet(TrainingSet):
    doubt: ValueError | None = None  # for a measure that asks what kind the examples are
    fault: ValueError | None = None  # for one that reads them
    is_for_tensorflow = False

    def __init__(self, found: Scan, kind: str, layout: Layout | Fields, width: int = 0, dtype: Any = None) -> None:
        """`width` is the number of tokens that each example is padded or cut to. `dtype` is the model's widest."""
        self._found, self._layout, self._width = found, layout, width
        self.labels, self.checksum, self.work = found.labels.classes, found.checksum, {}
        is_wide = isinstance(layout, Fields) or (found.sample.inputs.dtype == np.float64 and kind != IMAGES)
        self.likely_kind, self.dtype = kind, dtype if is_wide and dtype else np.float32
        self.categorical, self.has_missing_cells = getattr(found.source.table, "categorical", ()), not found.is_finite
        self.shape = self.arranged(found.sample).shape[1:]

    @property
    def kind(self) -> str:  # type: ignore[override]
        if self.doubt:
            raise type(self.doubt)(*self.doubt.args)
        return self.likely_kind

    def share_work(self, holder: Any) -> None:
        """With earlier calls on the same examples, for as long as `holder` lives."""
        layout = str(self._layout.shapes) if isinstance(self._layout, Fields) else self._layout.channels
        reading = self.likely_kind, layout, self.dtype, self.is_for_tensorflow
        key = self.checksum, len(self.labels), self.shape, *reading, self.is_of_a_task, not (self.doubt or self.fault)
        with contextlib.suppress(TypeError):  # a list cannot be watched, and its work is not kept
            if key not in _latest:
                _latest.clear()
                weakref.finalize(holder[0] if isinstance(holder, tuple) else holder, _latest.pop, key, None)
            self.work = _latest.setdefault(key, self.work)

    def chunks(self, indices: np.ndarray) -> Iterator[np.ndarray]:
        if self.fault:
            raise type(self.fault)(*self.fault.args)
        order, source = self._found.order, self._found.source
        if order is None:
            yield from map(self.arranged, source.batches(indices))
        else:
            for start in range(0, len(indices), 64):
                own = order[indices[start : start + 64]]
                yield np.concatenate(list(map(self.arranged, source.batches(np.sort(own)))))[own.argsort().argsort()]

    def on_device(self, inputs: np.ndarray) -> Any:
        return as_tensor(inputs) if self.is_for_tensorflow else inputs

    def arranged(self, batch: Batch) -> np.ndarray:
        if isinstance(self._layout, Fields):
            return self._layout.joined(batch).astype(self.dtype)
        inputs = widened(batch.inputs, self._width, NO_TOKEN) if batch.fields else self._layout.from_data(batch.inputs)
        return inputs.astype(self.dtype, copy=False)
