"""Checks that a loader has returned the run that its row describes."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from pgdl_ingestion.files import InputError
from pgdl_measures.data.readers.checks import Diverged
from pgdl_measures.data.readers.kinds import Declared
from pgdl_measures.data.readers.sources import is_a
from pgdl_measures.networks.validation import Opened, open_both, open_weights
from pgdl_measures.runs.digest import digest_of

_TOLERANCE = 0.05  # by which a model may be worse than its table says
_STANDARD_ERRORS = 3
_FIRST_LOOK, _SECOND_LOOK, _STAGE = 256, 5000, 1000  # examples


class WrongRun(InputError):
    """The loader is at fault, so no value of the study can be trusted."""


class Checked(NamedTuple):
    model: Any
    data: Any
    is_for_built_in: bool  # such measures see the data only as it was opened
    opened: Opened | None = None  # a user's own measure may take what pgdl cannot read
    warning: str = ""

    def digest(self) -> str | None:
        """Of the weights, the model's behaviour and the examples. None if a part of them cannot be seen."""
        state, is_whole = digest_of(self.model if self.is_for_built_in and self.opened else (self.model, self.data))
        if self.opened is None or state is None:
            return state if is_whole else None
        network, examples, logits, _ = self.opened
        # In six digits, since a GPU's last ones differ from run to run.
        weights = np.random.default_rng(0).random((2, logits.size))
        behaviour = (weights * [np.abs(logits).ravel(), np.maximum(logits - logits.mean(), 0).ravel()]).sum(axis=1)
        reading = (
            examples.checksum,
            examples.likely_kind,
            not (examples.doubt or examples.fault),
            examples.shape,
            network.layout.channels,
        )
        return f"{state} {reading} {behaviour[0]:.5e} {behaviour[1]:.5e}"


def check_run(
    model: Any, data: Any, accuracy: float | None, is_for_built_in: bool, reads_all: bool, holder: Any = Checked
) -> Checked:
    """`accuracy` is the table's, on the training set. Without `reads_all`, only a sample of the examples is opened."""
    _require_finite_weights(model)
    bare = Declared.of(data).data
    held = getattr(getattr(bare, "dataset", bare), "__dict__", {}).values()
    is_stream = any(isinstance(own, Iterator) for own in (bare, *held))
    if not is_for_built_in and isinstance(bare, tuple):  # the digest reads arrays whole in any case
        reads_all &= not all(isinstance(own, np.ndarray) or is_a(own, "torch", "Tensor") for own in bare)
    try:
        if is_stream and not is_for_built_in:
            raise InputError("its examples can be read only once")
        opened = open_both(model, data, holder=holder, some=None if reads_all else _FIRST_LOOK)
    except Exception as error:  # the user's own code may raise any kind
        if isinstance(error, Diverged) or (is_stream and is_for_built_in):
            raise
        warning = f"A model could not be checked against the table's training accuracy: {error}."
        return Checked(model, data, is_for_built_in, None, warning * (accuracy is not None and data is not None))
    if (
        accuracy is not None
        and not opened.examples.fault
        and np.mean(opened.logits.argmax(axis=1) == opened.labels) < accuracy - _TOLERANCE / 2
    ):
        _require_accuracy(opened if reads_all or is_stream else open_both(model, data, some=_SECOND_LOOK), accuracy)
    return Checked(model, data, is_for_built_in, opened)


def _require_finite_weights(model: Any) -> None:
    try:
        network = open_weights(model, None)
        every, trained = network.weights(), network.weights(trainable_only=True)
    except ValueError:  # it shows none
        return
    if any(np.isnan(own).any() for own in every) or any(np.isinf(own).any() for own in trained):
        raise Diverged("the model's weights are NaN or infinite. Its training may have diverged")


def _require_accuracy(opened: Opened, expected: float) -> None:
    """Only a lower one is a fault: an accuracy that was logged under dropout or augmentation is too low itself."""
    network, examples = opened[:2]
    chosen, least, right = examples.sample_indices(_SECOND_LOOK, 0), max(expected - _TOLERANCE, 0), 0
    for start in range(0, len(chosen), _STAGE):
        part = np.sort(chosen[start : start + _STAGE])
        predicted = np.concatenate([network.logits(inputs).argmax(axis=1) for inputs in examples.chunks(part)])
        right, seen = right + np.sum(predicted == examples.labels[part]), start + len(part)
        found, noise = right / seen, _STANDARD_ERRORS * np.sqrt(least * (1 - least) / seen)
        if found > least + noise:
            return
    if found < least - noise:
        raise WrongRun(
            f"the loaded model's accuracy on {len(chosen):,} training examples is {found:.1%}, and the table's is "
            f"{expected:.1%}. Check that the loader takes this run's checkpoint, and gives its training set with the "
            "same preprocessing and class numbers, and without augmentation."
        )
