"""Signs that an import's examples give wrong gaps: from the examples themselves, and from the models' answers."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from pgdl.tasks.importing.own_examples import ExampleFile
from pgdl_ingestion.files import InputError
from pgdl_measures.data.readers.checks import is_near_chance, is_surely_better

_SAMPLE_BYTES = 2**27
_OTHER_SPREAD, _OTHER_UNITS = 1.5, 20  # ratios of spreads. Pixels to 255 have 255 times the spread of pixels to 1
_OTHER_CENTRE = 0.5  # in spreads
_STRAY_COPIES = 0.01  # public test sets hold a few of their training examples
_SURE = 4  # standard errors


def unless_trusted(doubts: list[str], is_trusted: bool) -> list[str]:
    """Only the user can know that a test set differs on purpose."""
    if doubts and not is_trusted:
        raise InputError(f"{' '.join(doubts)} Correct that or, if it is meant to be so, add --trust-test.")
    return doubts


def doubts_about_examples(train: ExampleFile, test: ExampleFile) -> list[str]:
    """What can only be a mistake is refused."""
    return [doubt for doubt in (_shared_examples(train, test), _other_scale(train, test)) if doubt]


def _shared_examples(train: ExampleFile, test: ExampleFile) -> str:
    seen = {hash(row.tobytes()) for row in train.inputs}
    shared = np.mean([hash(row.tobytes()) in seen for row in test.inputs])
    repeated = 1 - len(seen) / len(train.inputs)  # where inputs have few values, they recur by themselves
    if shared == 1 and (repeated < 0.5 or np.array_equal(train.inputs, test.inputs)):
        raise InputError(
            f"{test.path}: holds only training examples from {train.path}, so no gap would be real. Give the test set."
        )
    if shared <= _STRAY_COPIES:
        return ""
    return f"{test.path}: {shared:.0%} of its examples are in {train.path} too, which makes every gap smaller."


def _other_scale(train: ExampleFile, test: ExampleFile) -> str:
    samples = [part.inputs[:: 1 + part.inputs.nbytes // _SAMPLE_BYTES] for part in (train, test)]
    centres = [sample.mean(axis=0, dtype=float) for sample in samples]
    spreads = [
        np.abs(sample - centre.astype(np.float32)).mean(dtype=float)
        for sample, centre in zip(samples, centres, strict=True)
    ]
    noise = np.sqrt(sum(1 / len(sample) for sample in samples))
    ratio = max(spreads) / min(spreads) if min(spreads) else 1
    if (
        ratio <= _OTHER_SPREAD + noise
        and np.abs(centres[0] - centres[1]).mean() <= (_OTHER_CENTRE + 3 * noise) * spreads[0]
    ):
        return ""
    ranges = [f"from {part.inputs.min():.3g} to {part.inputs.max():.3g}" for part in (train, test)]
    text = (
        f"{test.path}: its inputs run {ranges[1]}, and those of {train.path} {ranges[0]}, with another mean or spread."
    )
    if ratio > _OTHER_UNITS:
        raise InputError(f"{text} Scale both as in training.")
    return f"{text} Are both scaled as in training?"


def is_numbered_otherwise(predicted: np.ndarray, labels: np.ndarray) -> bool:
    """Whether other numbers for the classes, chosen on half of the examples, fit the other half surely better."""
    classes, (predicted, labels) = _compact(predicted, labels)
    counts = np.bincount(predicted[::2] * classes + labels[::2], minlength=classes**2).reshape(classes, classes)
    renumbered = linear_sum_assignment(counts + np.eye(classes) / 2, maximize=True)[1][predicted]
    is_better = is_surely_better((renumbered == labels)[1::2], (predicted == labels)[1::2], _SURE)
    return is_better and not is_near_chance(renumbered, labels)


def _compact(*arrays: np.ndarray) -> tuple[int, np.ndarray]:
    classes, places = np.unique(np.stack(arrays), return_inverse=True)
    return len(classes), places.reshape(len(arrays), -1)


def doubts_about_answers(
    measured: Sequence[Mapping[str, Any]], train: ExampleFile, test: ExampleFile | None
) -> list[str]:
    """`measured` has what was found for each model. Labels that are numbered otherwise are refused."""
    for key, part in (("train_acc", train), ("test_acc", test)):
        if part and 2 * (count := sum(key in own.get("numbered_otherwise", ()) for own in measured)) >= len(measured):
            raise InputError(
                f"{part.path}: its classes are numbered otherwise than in training: {count} of {len(measured)} models "
                "fit its labels much better under other numbers. Number them as in training."
            )
    if not test:
        return []
    accuracies = np.array([[own["train_acc"], own["test_acc"]] for own in measured])
    errors = np.sqrt((accuracies * (1 - accuracies) / [len(train.inputs), len(test.inputs)]).sum(axis=1))
    # A test set that is the larger of the two is a sign by itself.
    count = np.sum(accuracies[:, 1] - accuracies[:, 0] > (0 if len(test.inputs) > len(train.inputs) else 2 * errors))
    text = f"{test.path}: {count} of {len(measured)} models do better on it than on {train.path}."
    return [f"{text} Are --train and --test swapped?"] if 2 * count > len(measured) else []
