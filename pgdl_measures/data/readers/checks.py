"""Checks training data against a model, once, so that the measures can trust it."""

import hashlib
from typing import Any, NamedTuple

import numpy as np

from pgdl_ingestion.files import InputError

Shape = tuple[int | None, ...]

MAX_HELD_BYTES = 8 * 2**30
NOT_FINITE = "some inputs are NaN or infinite. Mend or drop those examples"
_NEAR_CHANCE = 0.15  # of the way from chance to a perfect accuracy


class Diverged(InputError):
    """The run failed, so no measure is at fault."""


class Labels(NamedTuple):
    classes: np.ndarray
    one_hot_width: int | None = None

    def require_within(self, class_count: int) -> None:
        if self.one_hot_width not in (None, class_count):
            raise InputError(
                f"the labels are one-hot over {self.one_hot_width} classes, and the model has {class_count}. "
                "Give the labels that it was trained on"
            )
        if (low := self.classes.min()) < 0 or self.classes.max() >= class_count:
            raise InputError(
                f"the labels run from {low} to {self.classes.max()}, and the model's classes from 0 to "
                f"{class_count - 1}. Number them as in training"
            )


def read_labels(labels: Any) -> Labels:
    """From whole numbers, a column of them, or one-hot rows, smoothed or not."""
    array = np.asarray(labels)
    if array.dtype.kind not in "biuf":
        raise InputError(f"the labels are not numbers, but like {array.ravel()[:1].tolist()}. Give each class's number")
    if array.ndim == 2 and array.shape[1] > 1:
        ordered = np.sort(array.astype(np.float32), axis=1)
        alike = np.allclose(ordered, ordered[0], atol=1e-4) and ordered[0, -1] > ordered[0, -2] == ordered[0, 0]
        if not (alike and abs(ordered[0].sum() - 1) < 1e-2):
            raise InputError("each example has several labels that are not one-hot. Give one class for each")
        return Labels(array.argmax(axis=1), array.shape[1])
    if array.ndim == 0 or array.size != len(array):
        raise InputError(f"the labels have the shape {array.shape}. Give one class for each example")
    if not (np.isfinite(array).all() and (array % 1 == 0).all()):
        raise InputError("some labels are not whole numbers. Give one class for each example")
    return Labels(array.ravel().astype(np.int64))


def read_inputs(inputs: Any) -> np.ndarray:
    try:
        with np.errstate(over="ignore"):
            array = np.asarray(inputs, np.float32)
    except (TypeError, ValueError):
        raise InputError("the inputs are not one array of numbers. Give every example the same shape") from None
    if array.ndim == 0 or not array.size:
        raise InputError("there are no examples. Give the training examples")
    return array


def read_pair(inputs: Any, labels: Any) -> tuple[np.ndarray, Labels]:
    array, read = read_inputs(inputs), read_labels(labels)
    if not (np.isfinite(array.min()) and np.isfinite(array.max())):
        raise InputError(NOT_FINITE)
    if len(array) != len(read.classes):
        raise InputError(f"there are {len(array)} inputs and {len(read.classes)} labels. Give one label for each")
    return array, read


def fitted_shape(found: tuple[int, ...], wanted: Shape | None) -> tuple[int, ...]:
    """One example's shape as the model takes it. As in Keras, a last axis of size 1 may be left out."""
    for shape in (found, (*found, 1)):
        if wanted is None or (
            len(shape) == len(wanted) and all(w in (None, s) for s, w in zip(shape, wanted, strict=True))
        ):
            return shape
    raise InputError(f"an input has the shape {found}, and the model takes {wanted}. Prepare them as in training")


def digest(inputs: np.ndarray, *others: np.ndarray) -> bytes:
    found = hashlib.blake2b(np.ascontiguousarray(inputs, np.float32).data, digest_size=16)
    found.update(b"".join(own.tobytes() for own in others))
    return found.digest()


def is_near_chance(predicted: np.ndarray, labels: np.ndarray) -> bool:
    """By the mean over classes, so that always naming the commonest one does not pass."""
    classes = np.unique(labels)
    accuracy = np.mean([np.mean(predicted[labels == label] == label) for label in classes])
    return len(classes) > 1 and bool(accuracy < 1 / len(classes) + _NEAR_CHANCE * (1 - 1 / len(classes)))


def finite(logits: np.ndarray) -> np.ndarray:
    if not np.isfinite(logits).all():
        raise Diverged("the model's outputs are NaN or infinite. Its training may have diverged")
    return logits


def is_surely_better(is_right: np.ndarray, was_right: np.ndarray, standard_errors: float = 3) -> bool:
    """By McNemar's test, of two readings of the same examples."""
    gained, lost = np.sum(is_right & ~was_right), np.sum(was_right & ~is_right)
    return bool(gained - lost > standard_errors * np.sqrt(gained + lost))
