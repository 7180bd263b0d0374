"""Tests on a sample of the user's own examples that a network is what the measures take it for."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pgdl_ingestion.files import InputError
from pgdl_measures.data.examples import TOKENS, TrainingSet, per_task
from pgdl_measures.data.layouts import ADDED_PADDING, Layout, Tokens
from pgdl_measures.data.readers.checks import Labels
from pgdl_measures.data.readers.scanning import Scan, UserTrainingSet
from pgdl_measures.data.rows import row_bytes
from pgdl_measures.networks.base import Network, Unsupported
from pgdl_measures.networks.calling import are_close, blaming_the_shape
from pgdl_measures.networks.outputs import are_log_probabilities, require_logits

SAMPLE = 256
PADDING_MATTERS = (
    "the examples differ in length, and padding changes the model's outputs. Pad them as in training, or let the "
    "model take an attention_mask"
)
_LEAST_SAMPLE = 32
_SAMPLE_BYTES = 2**25


def check(network: Network, examples: UserTrainingSet, given: Labels) -> tuple[np.ndarray, np.ndarray]:
    """Returns a sample's logits and labels."""
    logits, network.takes_whole_numbers = remembered(network, examples, "tried", lambda: _try(network, examples, given))
    network.is_shifted = network.has_gradients and are_log_probabilities(logits)
    return logits, _sample(examples)[1]


def remembered(network: Network, examples: TrainingSet, name: str, find: Callable[[], Any]) -> Any:
    """For as long as the examples, the weights and some outputs stay the same."""
    try:
        key = network.checksum(), _logits(network, _sample(examples)[0][:4]).tobytes()
    except Unsupported:  # nothing would show a change
        return find()
    if examples.work.get(name, [None])[0] != key:
        examples.work[name] = key, find()
    return examples.work[name][1]


def width(network: Network, found: Scan) -> int:
    """The fewest tokens per example that leave the logits as they are, so that padding changes no value."""
    if not found.sample.fields:
        return 0
    tokens = _sample(UserTrainingSet(found, TOKENS, Layout(), found.widest))[0]
    rows = tokens[np.argsort(tokens[..., 2].sum(axis=1))[[0, -1]]]
    as_given = np.concatenate([_logits(network, row[None, row[:, 0] != ADDED_PADDING]) for row in rows])
    for count in dict.fromkeys([found.longest, found.widest]):
        try:
            if are_close(_logits(network, rows[:, :count]), as_given, 0.02):
                return count
        except InputError:  # the model takes one length only
            continue
    raise InputError(PADDING_MATTERS)


def free_text(network: Network, found: Scan) -> Unsupported | None:
    """The reason why a table's rows cannot be compared, if the model reads a column in which most cells differ."""
    inputs = found.sample.inputs
    for column in getattr(found.source.table, "texts", ()):
        other = np.where(np.arange(inputs.shape[1]) == column, np.roll(inputs, 1, axis=0), inputs)
        if not are_close(network.logits(other), network.logits(inputs), 1e-6):
            return Unsupported(
                f"this measure compares examples, and column {column} holds free text. For a pipeline, give "
                "pipeline[-1] and pipeline[:-1].transform(inputs)"
            )
    return None


@per_task
def _sample(examples: TrainingSet) -> tuple[np.ndarray, np.ndarray]:
    """Spread over the whole set."""
    count = min(max(_SAMPLE_BYTES // row_bytes(examples.shape), _LEAST_SAMPLE), SAMPLE)
    chosen = np.random.default_rng(0).permutation(len(examples.labels))[:count]
    return examples.inputs(chosen), examples.labels[chosen]


def _logits(network: Network, inputs: np.ndarray) -> np.ndarray:
    end = 2 if isinstance(network.layout, Tokens) else None
    with blaming_the_shape(network.layout.for_model(inputs[:1]).shape[1:end]):
        return network.logits(inputs)


def _try(network: Network, examples: UserTrainingSet, given: Labels) -> tuple[np.ndarray, bool]:
    """The sample's logits, and whether the model takes whole numbers."""
    inputs, labels = _sample(examples)
    logits, few = _logits(network, inputs), inputs[: max(min(len(inputs) // 2, 8), 1)]
    given.require_within(logits.shape[1])
    if not network.predicts_by_its_logits:
        require_logits(logits, labels)
    alone = network.logits(few)
    if not are_close(network.logits(few), alone, 1e-3):
        raise InputError("the model's outputs are random even with training=False. Switch its dropout or noise off")
    if not np.allclose(alone, logits[: len(few)], rtol=0, atol=0.1 * np.abs(logits).max()):
        raise InputError(
            "the model's outputs for an example depend on the rest of its batch. Give it with running statistics, and "
            "with the examples on the first axis"
        )
    is_smooth = network.has_gradients and examples.likely_kind != TOKENS and not network.takes_whole_numbers
    if is_smooth and np.array_equal(inputs, np.rint(inputs)) and np.ptp(alone, axis=0).any():
        return logits, np.array_equal(network.logits(few + np.float32(0.25)), alone)
    return logits, network.takes_whole_numbers
