"""Opens a user's model and data as a `Network` and a `TrainingSet`, and checks them against each other, once."""

import contextlib
import copy
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from pgdl_ingestion.files import InputError
from pgdl_measures.data.examples import TOKENS, VECTORS, is_like_a_tasks, is_of_a_task
from pgdl_measures.data.layouts import ADDED_PADDING, FIRST, LAST, NONE, Layout, Tokens
from pgdl_measures.data.readers.checks import NOT_FINITE, Shape, fitted_shape, read_labels
from pgdl_measures.data.readers.fields import Fields
from pgdl_measures.data.readers.kinds import Declared, Settled, settle
from pgdl_measures.data.readers.records import MAX_TOKEN_ID, Batch
from pgdl_measures.data.readers.scanning import Scan, UserTrainingSet, scan, some_examples
from pgdl_measures.data.readers.sources import Source, Subsample, is_a, open_source, undisturbed
from pgdl_measures.networks import trials
from pgdl_measures.networks.base import SEVERAL_FIELDS, Network, Unsupported
from pgdl_measures.networks.calling import are_close, blaming_the_shape
from pgdl_measures.networks.function import FunctionNetwork, class_names_of, is_estimator

KERAS, TORCH, FUNCTION = "Keras", "PyTorch", "function"

_AUGMENTS = (
    "two reads of one example differ, so the training set still augments. Give it with the test set's transforms, and "
    "with no dropped batch"
)


class Opened(NamedTuple):
    network: Network
    examples: UserTrainingSet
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
            f"the model has {len(inputs)} inputs, and the examples have one. Give each example a field for each"
        )
    return tuple(inputs[0].shape[1:]) if inputs else None


def open_weights(model: Any, data: Any) -> Network:
    """For a measure that reads no examples. A few may still show which weights the model uses, and how."""
    declared, framework = Declared.of(data), framework_of(model)
    if framework == FUNCTION:
        return FunctionNetwork(model, None)
    if framework == TORCH:
        from pgdl_measures.networks.torch.network import TorchNetwork

        if declared.data is None:
            return TorchNetwork(model, None)
        sample = some_examples(_source(model, declared, trials.SAMPLE))
        labels = np.zeros(len(sample.labels), int)
        with contextlib.suppress(InputError):  # they only help to tell the logits from other outputs
            labels = read_labels(sample.labels).classes
        sample = sample._replace(labels=labels)
        network: Any = _with_its_fields(model, sample, max(sample.shape, default=0), _opener(model, declared, 0))[0]
        network.used_on_all_data = lambda _: open_both(model, data).network.used  # type: ignore[attr-defined]
        return network
    if not model.weights:
        raise InputError("the model has no weights. Build it, and load them")
    from pgdl_measures.networks.keras.network import KerasNetwork

    def shape() -> tuple[int, ...]:
        sample = some_examples(_source(model, declared, trials.SAMPLE))
        return sample.shape if sample.fields else fitted_shape(sample.shape, input_shape(model))

    return KerasNetwork(model, shape, weights_only=True)


@undisturbed()
def open_both(model: Any, data: Any, most: int | None = None, holder: Any = None, some: int | None = None) -> Opened:
    """`most` is all that is read of a dataset without end, and `some` of one that can be indexed.

    The work on the data lasts as long as `holder`, or the data.
    """
    declared, framework = Declared.of(data), framework_of(model)
    source, has_shards = _source(model, declared, most), is_a(data, "pgdl_ingestion", "ShardDataset")
    if is_part := bool(some and some < (source.count or 0) and not has_shards):
        source = Subsample(source, some or 0)
    found = (
        _scan_of_task(data) if has_shards else scan(source, class_names_of(model) if framework == FUNCTION else None)
    )
    if not (found.is_finite or framework == FUNCTION):  # to which NaN may be a missing cell
        raise InputError(NOT_FINITE)
    width = [found.widest]
    opener = _opener(model, declared, found.labels.classes.max() + 1, source.table, lambda: width[0])
    network, fields = _with_its_fields(model, found.sample, found.widest, opener)
    with network.in_use():
        is_task = has_shards or is_of_a_task(declared.data)
        settled, layout = (
            _settled(network, model, found, declared, is_task) if not fields else (Settled(VECTORS), fields)
        )
        width[0] = trials.width(network, found) if found.sample.fields and not fields else 0
        on_tensors = framework == KERAS and network.layout.changes_nothing
        examples = UserTrainingSet(found, settled.kind, layout, width[0], network.dtype, on_tensors)
        examples.is_of_a_task = is_task or (is_like_a_tasks(declared.data) and found.source.count is None)
        examples.doubt = _doubt(network, examples, found, settled, fields)
        examples.fault = InputError(_AUGMENTS) if found.augments else None
        examples.share_work(declared.data if holder is None else holder)
        readable = copy.copy(examples)
        readable.fault, readable.work = None, examples.work.setdefault("checks", {})
        answers = trials.check(network, readable, found.labels)
    if framework == TORCH:
        network.used_on_all_data = functools.partial(_used, *((model, data) if is_part else (None, readable)))  # type: ignore[attr-defined]
    return Opened(network, examples, *answers)


def _used(model: Any, data: Any, network: Any) -> set[str]:
    """`data` is all that the user gave if there is a `model`, and else the whole set that `network` was opened with."""
    if model is not None:
        return open_both(model, data).network.used  # type: ignore[attr-defined]
    return trials.remembered(network, data, "used", lambda: network.used_on(data))


@functools.lru_cache(maxsize=1)
def _scan_of_task(shards: Any) -> Scan:
    """A task's examples never change, so they are read once for all its models."""
    return scan(open_source(shards, None, None, None), None)


def _source(model: Any, declared: Declared, most: int | None) -> Source:
    inputs = getattr(model, "inputs", None) if framework_of(model) == KERAS else None
    rank = len(inputs[0].shape) - 1 if inputs else None
    return open_source(declared.data, declared.label, rank, most, takes_tables=framework_of(model) == FUNCTION)


Opener = Callable[[Batch, Fields | None], Network]


def _opener(model: Any, declared: Declared, classes: int, table: Any = None, width: Callable[[], int] = int) -> Opener:
    """It gives the model's network for such examples, with those fields or with only the main one."""

    def network_for(sample: Batch, fields: Fields | None) -> Network:
        with blaming_the_shape(fields.shapes if fields else sample.shape):
            if framework_of(model) == TORCH:
                from pgdl_measures.networks.torch.network import TorchNetwork

                return TorchNetwork(model, sample, classes, declared.kind == TOKENS, fields)
            if framework_of(model) == FUNCTION:
                return FunctionNetwork(model, sample, classes, declared.kind, table, fields)
            from pgdl_measures.networks.keras.adapting import keras_network

            shape = None if fields or sample.fields else fitted_shape(sample.shape, input_shape(model))
            network = keras_network(model, sample, lambda: shape or (width(), 3), fields)
        if sample.fields and not (fields or isinstance(network.layout, Tokens)):
            raise InputError(
                "the examples are tokens, and no Embedding layer of the model gets their input_ids. "
                "Give the model with its embedding"
            )
        return network

    return network_for


def _with_its_fields(model: Any, sample: Batch, width: int, network_for: Opener) -> tuple[Network, Fields | None]:
    """The model gets the fields beside the main one, unless it cannot take them or they change none of its outputs."""
    named = [key for key in sample.others if key in _arguments_of(model)]
    if unreadable := [key for key in named if sample.others[key] is None]:
        raise InputError(f"the model takes {unreadable[0]}, which is no array of numbers of one shape. Make it one")
    alike = [key for key, own in sample.others.items() if np.shape(own) == sample.inputs.shape]
    is_known = sample.keyword in ("", "pixel_values", *_arguments_of(model)) or framework_of(model) == FUNCTION
    padding = getattr(getattr(model, "config", None), "pad_token_id", None) or 0
    numbers = [key for key, own in sample.others.items() if own is not None]
    for keys in dict.fromkeys(filter(None, map(tuple, (numbers, named)))):
        fields = Fields(sample, keys, width, padding)
        try:
            network = network_for(sample, fields)
            with blaming_the_shape(fields.shapes):
                expected = network.logits(fields.joined(sample))
        except InputError:
            if list(keys) == named:
                raise
            continue
        with contextlib.suppress(Exception):  # the user's own code may raise any kind
            if are_close(network_for(sample, None).logits(sample.inputs), expected, 1e-5):
                break
        lengths = (sample.inputs[..., 0] != ADDED_PADDING).sum(axis=1) if sample.fields else np.array([width])
        if lengths.min() < width:
            short, bare = sample.rows([lengths.argmin()] * 2), Fields(sample, keys, int(lengths.min()), padding)
            if not are_close(network_for(short, bare).logits(bare.joined(short))[0], expected[lengths.argmin()], 0.02):
                raise InputError(trials.PADDING_MATTERS)
        network.has_fields = True
        return network, fields
    if alike and not is_known:
        raise InputError(f"the model takes only one input, and the field {alike[0]} may be it too. Keep just that one")
    return network_for(sample, None), None


def _arguments_of(model: Any) -> list[Any]:
    """Those that it asks for by name, and the places of those that it requires."""
    if framework_of(model) == TORCH:
        from pgdl_measures.networks.torch.calling import parameters_of, with_wrappers

        known = parameters_of(with_wrappers(model)[-1])
        return [
            *known,
            *range(sum(own.default is own.empty and own.kind < own.VAR_POSITIONAL for own in known.values())),
        ]
    if framework_of(model) == KERAS:
        from pgdl_measures.networks.keras.adapting import input_names

        return [*input_names(model), *range(len(input_names(model)))]
    return []


def _settled(network: Network, model: Any, found: Scan, declared: Declared, is_task: bool) -> tuple[Settled, Layout]:
    """Also the data's layout. The network gets its own."""
    sample, framework = found.sample, framework_of(model)
    shape = fitted_shape(sample.shape, input_shape(model)) if framework == KERAS and not sample.fields else sample.shape
    own = Declared(None, declared.kind) if shape != sample.shape else declared
    settled = settle(network, shape, own, FIRST if framework == TORCH else LAST)
    if is_task:  # whose format says what the shape means
        settled = settled._replace(doubt="")
    if settled.kind != TOKENS:
        network.layout = Layout(settled.channels)
    elif not isinstance(network.layout, Tokens):
        network.takes_whole_numbers = True
    elif sample.inputs.dtype == np.float64:
        raise InputError(f"token ids must be whole numbers from 0 to the limit of {MAX_TOKEN_ID:,}")
    return settled, Layout(NONE if shape != sample.shape else settled.channels)


def _doubt(
    network: Network, examples: UserTrainingSet, found: Scan, settled: Settled, fields: Any
) -> ValueError | None:
    if fields:
        return Unsupported(SEVERAL_FIELDS)
    for column in getattr(found.source.table, "texts", ()):
        inputs = examples.arranged(found.sample)
        other = np.where(np.arange(inputs.shape[1]) == column, np.roll(inputs, 1, axis=0), inputs)
        if not are_close(network.logits(other), network.logits(inputs), 1e-6):
            return Unsupported(
                f"this measure compares examples, and column {column} holds free text. For a pipeline, give "
                "pipeline[-1] and pipeline[:-1].transform(inputs)"
            )
    return InputError(settled.doubt) if settled.doubt else None
