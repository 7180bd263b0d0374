"""Opens a user's model and data as a `Network` and a `TrainingSet`, and checks them against each other, once."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from pgdl_ingestion.files import InputError
from pgdl_measures.data.examples import TOKENS, TrainingSet
from pgdl_measures.data.layouts import ADDED_PADDING, FIRST, LAST, NONE, Layout, Tokens
from pgdl_measures.data.readers.checks import Shape, fitted_shape, is_near_chance, require_logits
from pgdl_measures.data.readers.kinds import Declared, settle
from pgdl_measures.data.readers.records import Batch
from pgdl_measures.data.readers.scanning import Scan, UserTrainingSet, first_batch, scan
from pgdl_measures.data.readers.sources import Source, Subsample, is_a, open_source, undisturbed
from pgdl_measures.data.rows import row_bytes
from pgdl_measures.networks.base import Network
from pgdl_measures.networks.function import FunctionNetwork, class_names_of, is_estimator
from pgdl_measures.sampling import per_task

KERAS, TORCH, FUNCTION = "Keras", "PyTorch", "function"

_SAMPLE = 256
_LEAST_SAMPLE = 32
_SAMPLE_BYTES = 2**25


class Opened(NamedTuple):
    network: Network
    examples: UserTrainingSet
    doubt: str  # of the examples' kind or channels
    logits: np.ndarray  # of a sample of the examples
    labels: np.ndarray


def framework_of(model: Any) -> str:
    if is_a(model, "torch", "Module"):
        return TORCH
    if hasattr(model, "get_weights") and hasattr(type(model), "trainable_weights"):
        return FUNCTION if is_a(model, "keras", "JAXTrainer") else KERAS
    if is_estimator(model) or (callable(model) and not isinstance(model, type)):
        return FUNCTION
    raise InputError(
        f"the model is a {type(model).__name__}. Give a Keras model, a PyTorch module, a scikit-learn classifier, or a "
        "function from a batch to logits"
    )


def input_shape(model: Any) -> Shape | None:
    """Of one example, if a Keras model says."""
    inputs = getattr(model, "inputs", None) or []
    if len(inputs) > 1:
        raise InputError(
            f"the model has {len(inputs)} inputs, and a measure can give it only one. Wrap it in a model with one input"
        )
    return tuple(inputs[0].shape[1:]) if inputs else None


def open_weights(model: Any, data: Any) -> Network:
    """For a measure that reads no examples. A few may still show which weights the model uses, and how."""
    declared = Declared.of(data)
    if framework_of(model) != KERAS:
        has_data = declared.data is not None and framework_of(model) == TORCH
        return _network(model, first_batch(_source(model, declared, _SAMPLE)) if has_data else None, declared)
    if not model.weights:
        raise InputError("the model has no weights. Build it, and load them")
    from pgdl_measures.networks.keras.network import KerasNetwork

    def shape() -> tuple[int, ...]:
        first = first_batch(_source(model, declared, _SAMPLE))
        return first.shape if first.fields else fitted_shape(first.shape, input_shape(model))

    return KerasNetwork(model, shape, weights_only=True)


@undisturbed()
def open_both(model: Any, data: Any, most: int | None = None, holder: Any = None, some: int | None = None) -> Opened:
    """`most` is all that is read of a dataset without end, and `some` of one that can be indexed.

    The work on the data lasts as long as `holder`, or the data.
    """
    declared, framework = Declared.of(data), framework_of(model)
    source = _source(model, declared, most)
    if is_a(data, "pgdl_ingestion", "ShardDataset"):
        found = _scan_of_task(data)
    else:
        source = Subsample(source, some) if some and some < (source.count or 0) else source
        found = scan(source, class_names_of(model) if framework == FUNCTION else None)
    shape, has_axis_added = found.first.shape, False
    if framework == KERAS and not found.first.fields:
        shape = fitted_shape(shape, input_shape(model))
        has_axis_added = shape != found.first.shape
    width = [found.widest]
    network = _network(model, found.first, declared, lambda: (width[0], 3) if found.first.fields else shape, source)
    with network.in_use():
        own = Declared(None, declared.kind) if has_axis_added else declared
        settled = settle(network, shape, own, FIRST if framework == TORCH else LAST)
        if settled.kind != TOKENS:
            network.layout = Layout(settled.channels)
        elif not isinstance(network.layout, Tokens):
            network.takes_whole_numbers = True
        width[0] = _width(network, found) if found.first.fields else 0
        layout = Layout(NONE if has_axis_added else settled.channels)
        examples = UserTrainingSet(
            found, settled.kind, layout, width[0], framework == KERAS and network.layout.changes_nothing
        )
        examples.share_work(declared.data if holder is None else holder)
        return Opened(network, examples, settled.doubt, *_try(network, examples, found))


@functools.lru_cache(maxsize=1)
def _scan_of_task(shards: Any) -> Scan:
    """A task's examples never change, so they are read once for all its models."""
    return scan(open_source(shards, None, None, None), None)


def _source(model: Any, declared: Declared, most: int | None) -> Source:
    inputs = getattr(model, "inputs", None) if framework_of(model) == KERAS else None
    return open_source(declared.data, declared.label, len(inputs[0].shape) - 1 if inputs else None, most)


def _network(
    model: Any, first: Batch | None, declared: Declared, shape: Callable[[], Any] = tuple, source: Source | None = None
) -> Network:
    if framework_of(model) == TORCH:
        from pgdl_measures.networks.torch.network import TorchNetwork

        return TorchNetwork(model, first, declared.kind == TOKENS)
    if framework_of(model) == FUNCTION:
        return FunctionNetwork(model, first, declared.kind, source.columns if source else None)
    from pgdl_measures.networks.keras.network import KerasNetwork

    assert first is not None
    with _blaming_the_shape(lambda: first.shape):
        network = KerasNetwork(model, shape, first.fields)
    if first.fields and not isinstance(network.layout, Tokens):
        raise InputError(
            "the examples are tokens, and no Embedding layer of the model gets their input_ids. "
            "Give the model with its embedding"
        )
    return network


def _width(network: Network, found: Scan) -> int:
    """The fewest tokens per example that leave the logits as they are, so that padding changes no value."""
    tokens = _sample(UserTrainingSet(found, TOKENS, Layout(), found.widest))[0]
    if not network.has_gradients:  # a function's first call settles what it returns
        _logits(network, tokens)
    rows = tokens[np.argsort(tokens[..., 2].sum(axis=1))[[0, -1]]]
    as_given = np.concatenate([_logits(network, row[None, row[:, 0] != ADDED_PADDING]) for row in rows])
    for width in dict.fromkeys([found.longest, found.widest]):
        try:
            if _are_close(_logits(network, rows[:, :width]), as_given, 0.02):
                return width
        except InputError:  # the model takes one length only
            continue
    raise InputError(
        "the examples differ in length, and padding changes the model's outputs. Pad them as in training, or let the "
        "model take an attention_mask"
    )


@per_task
def _sample(examples: TrainingSet) -> tuple[np.ndarray, np.ndarray]:
    """Spread over the whole set."""
    count = min(max(_SAMPLE_BYTES // row_bytes(examples.shape), _LEAST_SAMPLE), _SAMPLE)
    chosen = np.random.default_rng(0).permutation(len(examples.labels))[:count]
    return examples.inputs(chosen), examples.labels[chosen]


def _logits(network: Network, inputs: np.ndarray) -> np.ndarray:
    end = 2 if isinstance(network.layout, Tokens) else None
    with _blaming_the_shape(lambda: network.layout.for_model(inputs[:1]).shape[1:end]):
        return network.logits(inputs)


@contextmanager
def _blaming_the_shape(shape: Callable[[], tuple[int, ...]]) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # the user's own code may raise any kind
        cause = " ".join(str(error).split())[:200]
        if not (isinstance(error, ValueError) and cause.startswith("the model")):  # as our own messages do
            cause = f"the model does not run on inputs of the shape {shape()} ({cause})"
        raise InputError(cause) from error


def _are_close(found: np.ndarray, expected: np.ndarray, share: float) -> bool:
    return np.allclose(found, expected, rtol=0, atol=share * np.abs(expected).max(), equal_nan=True)


def _is_a_probability(logits: np.ndarray, labels: np.ndarray) -> bool:
    """A single output between 0 and 1, which tells the classes apart at a half."""
    is_single = logits.shape[1] == 2 and not logits[:, 0].any() and 0 <= logits.min() <= logits.max() <= 1
    return is_single and np.ptp(labels) > 0 and not is_near_chance(logits[:, 1] > 0.5, labels)


def _try(network: Network, examples: TrainingSet, found: Scan) -> tuple[np.ndarray, np.ndarray]:
    """Returns a sample's logits and labels."""
    inputs, labels = _sample(examples)
    logits, few = _logits(network, inputs), inputs[: max(min(len(inputs) // 2, 8), 1)]
    require_logits(logits)
    found.labels.require_within(logits.shape[1])
    if _is_a_probability(logits, labels):
        raise InputError(
            "the model returns a probability, with no sigmoid to take off. "
            "Pass the model without its last step, so that it returns the logit"
        )
    alone = network.logits(few)
    if not _are_close(network.logits(few), alone, 1e-3):
        raise InputError("the model's outputs are random even with training=False. Switch its dropout or noise off")
    if not np.allclose(alone, logits[: len(few)], rtol=0, atol=0.1 * np.abs(logits).max()):
        raise InputError(
            "the model's outputs for an example depend on the rest of its batch. Give it with running statistics, and "
            "with the examples on the first axis"
        )
    is_smooth = network.has_gradients and examples.kind != TOKENS and not network.takes_whole_numbers
    if is_smooth and not ((few % 1).any() or (inputs % 1).any()) and np.ptp(alone, axis=0).any():
        network.takes_whole_numbers = np.array_equal(network.logits(few + np.float32(0.25)), alone)
    return logits, labels
