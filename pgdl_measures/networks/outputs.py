"""Finds the logits among what a model gives back, by the values alone, however they were computed."""

from collections.abc import Container, Iterator, Sequence
from typing import Any

import numpy as np
from scipy.special import log_expit, log_softmax, logsumexp

from pgdl_ingestion.files import InputError
from pgdl_measures.data.readers.checks import finite, is_near_chance, is_surely_better

PRECISION = 2e-6  # of a few steps in float32
_RENORMALISED = 0.02  # the share of their range by which clamping and normalising again may reorder probabilities


def is_by_class(shape: Sequence[Any], count: int | None) -> bool:
    """Whether it has one row of numbers for each example."""
    return tuple(shape[:1]) == (count,) and sum(size != 1 for size in shape[1:]) <= 1


def with_two_classes(rows: np.ndarray) -> np.ndarray:
    """A single output z is a binary classifier's, with the logits 0 and z."""
    return rows if rows.shape[1] > 1 else np.hstack([np.zeros_like(rows), rows])


def member_with_logits(members: Sequence[Any], labels: Any, classes: int, features: Container[int] = ()) -> int:
    """The first of a tuple's narrowest members that can hold the classes, unless another fits the labels.

    `features` are those that a layer is known to read.
    """
    floats = {n: own for n, own in enumerate(members) if own.dtype.kind == "f" and is_by_class(own.shape, len(labels))}
    rows = {number: with_two_classes(own.reshape(len(labels), -1)) for number, own in floats.items()}
    predicted = {number: own.argmax(axis=1) for number, own in rows.items() if own.shape[1] >= classes}
    first = min(predicted, key=lambda number: (rows[number].shape[1], number in features), default=0)
    best = max(predicted, key=lambda number: np.sum(predicted[number] == labels), default=0)
    if best == first or not is_surely_better(predicted[best] == labels, predicted[first] == labels, 2):
        return first
    if not is_near_chance(predicted[first], labels):
        raise InputError(f"the model's outputs {first} and {best} may both be its logits. Return only those")
    return best


def logits_among(steps: Sequence[np.ndarray], precision: float = PRECISION) -> int:
    """`steps` are the last [examples, classes] that the model computed, and its output. The place of the logits."""
    place = len(steps) - 1
    with np.errstate(all="ignore"):
        while (earlier := next(_beneath(steps[: place + 1], precision), None)) is not None:
            place = earlier
    return place


def _beneath(steps: Sequence[np.ndarray], precision: float) -> Iterator[int]:
    """From the latest: steps whose softmax or sigmoid the last one rises with, or which it only shifts row by row."""
    output, earlier = steps[-1], range(len(steps) - 2, -1, -1)
    for later in (later for later in (len(steps) - 1, *earlier) if _rises_with(output, steps[later])):
        yield from (own for own in earlier if own < later and _is_squashed(steps[later], steps[own], precision))
    for own in earlier if (output != output[0]).any() and is_normalised(output, precision) else ():
        is_other = steps[own].shape == output.shape and not np.array_equal(steps[own], output)
        if is_other and _is_constant((output - steps[own]).T, steps[own], precision):
            yield own


def _is_squashed(values: np.ndarray, logits: np.ndarray, precision: float) -> bool:
    """Whether they are probabilities, or their logarithms, by a softmax or a sigmoid, or bare exponentials."""
    both = log_softmax(with_two_classes(logits), axis=1)
    for expected in (own for own in (both, both[:, 1:], log_expit(logits)) if own.shape == values.shape):
        for found in (values, np.log(values)):
            is_near = np.abs(np.exp(found) - np.exp(expected)) <= precision
            if (is_near | (np.abs(found - expected) <= precision * (1 + np.abs(expected)))).all():
                return True
    return values.shape == logits.shape and np.allclose(np.log(values), logits, precision, precision)


def _rises_with(output: np.ndarray, values: np.ndarray) -> bool:
    """Entry by entry, as after a logarithm, a clamp or a factor."""
    if output.shape != values.shape:
        if {output.shape[1], values.shape[1]} != {1, 2}:
            return False
        output, values = output[:, -1], values[:, -1]
    ordered = np.clip(output, -100, None).ravel()[np.lexsort((output.ravel(), values.ravel()))]
    return bool((np.maximum.accumulate(ordered) - ordered).max() <= _RENORMALISED * np.ptp(ordered))


def _is_constant(columns: np.ndarray, scale: np.ndarray, precision: float) -> bool:
    """Down each column, as far as it is finite."""
    spreads = np.ptp(np.ma.masked_invalid(columns), axis=0) if columns.ndim > 1 else np.ptp(columns)
    return bool(np.max(spreads) <= precision * max(np.abs(scale[np.isfinite(scale)]).max(initial=0), 1))


def is_normalised(values: np.ndarray, precision: float = PRECISION) -> bool:
    """Whether its rows have one sum, one sum of exponentials or one maximum, which logits have no reason to."""
    totals = values.sum(axis=1), logsumexp(values, axis=1), values.max(axis=1)
    return values.shape[1] > 1 and any(_is_constant(own, values, precision) for own in totals)


def are_log_probabilities(values: np.ndarray) -> bool:
    return _varies(values) and are_probabilities(np.exp(np.minimum(values, 50, dtype=float)))


def are_probabilities(values: np.ndarray) -> bool:
    """Of classes that exclude each other. In another unit than 1, they must be told from a weak model's logits."""
    sums, spread = values.sum(axis=1), np.ptp(values, axis=0).max()
    is_a_unit = np.allclose(sums, 1, atol=0.02) or spread > sums.mean() / 2
    return bool(values.min() >= 0 and np.ptp(sums) <= 0.05 * spread and is_a_unit)


def are_saturated(values: np.ndarray) -> bool:
    """Within 0 and 1, and mostly near both, as sigmoids or clamped probabilities are."""
    are_near = (values.min(axis=1) < 0.15) & (values.max(axis=1) > 0.85)
    return bool(values.min() >= 0 and values.max() <= 1 + PRECISION and are_near.mean() > 0.25)


def _varies(values: np.ndarray) -> bool:
    """More than one-hot rows do, or a dead network's."""
    return len(np.unique(values, axis=0)) > min(values.shape[1], 16)


def require_logits(logits: np.ndarray, labels: np.ndarray | None = None) -> None:
    """Of outputs beneath which nothing shows."""
    is_single = finite(logits).shape[1] == 2 and not logits[:, 0].any()
    if not is_single and _varies(logits) and (are_probabilities(logits) or are_saturated(logits)):
        raise InputError(
            "the model returns probabilities, with no softmax to take off. "
            "Pass the model without its last step, for example model[:-1], so that it returns logits"
        )
    if labels is None or not np.ptp(labels):
        return
    if is_single and (middle := _boundary_of_a_regression(logits[:, 1], labels)):
        raise InputError(
            f"the model returns a probability or another estimate of the label, which parts the classes at {middle:g}. "
            f"Let it return the logit or, if it was trained by squared error, its output minus {middle:g}"
        )
    if _marks_by_the_smallest(logits, labels):
        raise InputError("the model's smallest output marks the label, as a distance does. Let it return minus those")


def _marks_by_the_smallest(outputs: np.ndarray, labels: np.ndarray) -> bool:
    """An untrained model may do that for a few classes by chance."""
    counts = np.bincount(labels[outputs.argmin(axis=1) == labels])
    return bool(counts.sum() > 0.8 * len(labels) and np.sum(counts > 1) > (2 if outputs.min() >= 0 else 3))


def _boundary_of_a_regression(output: np.ndarray, labels: np.ndarray) -> float:
    """0 for a logit, though a weak one may also part the classes best at another value."""
    estimates = np.exp(output) if output.max() <= 0 else output
    beats_the_mean = np.mean((estimates - labels) ** 2) < np.var(labels)
    is_a_share = output.min() >= 0 and output.max() <= 1 and not is_near_chance(output > 0.5, labels)
    if is_a_share or (beats_the_mean and is_surely_better((estimates > 0.5) == labels, (output > 0) == labels, 1)):
        return 0.5
    if not np.ptp(output) or np.corrcoef(output, labels)[0, 1] < 0.7:
        return 0
    # The two targets of which it is the least-squares estimate. A logit's are no whole numbers, or have 0 between them.
    slope, intercept = np.polyfit(output, labels, 1)
    targets = (np.arange(2) - intercept) / slope
    low, high = whole = targets.round()
    is_aside = low * high >= 0 and np.abs(targets - whole).max() < 0.1 * (high - low)
    middle = float(low + high) / 2
    return middle if is_aside and is_surely_better((output > middle) == labels, (output > 0) == labels) else 0
