"""Opens a user's model and data as a `Network` and a `TrainingSet`, and checks them against each other, once."""

import copy
import functools
from typing import Any, NamedTuple

import numpy as np

from pgdl_ingestion.files import InputError
from pgdl_measures.data.examples import TOKENS, VECTORS, is_like_a_tasks, is_of_a_task
from pgdl_measures.data.layouts import FIRST, LAST, NONE, Layout, Tokens
from pgdl_measures.data.readers.checks import NOT_FINITE, fitted_shape
from pgdl_measures.data.readers.fields import Fields
from pgdl_measures.data.readers.kinds import Declared, settle
from pgdl_measures.data.readers.records import MAX_TOKEN_ID
from pgdl_measures.data.readers.scanning import Scan, UserTrainingSet, scan, some_examples
from pgdl_measures.data.readers.sources import Source, Subsample, is_a, open_source, undisturbed
from pgdl_measures.networks import trials
from pgdl_measures.networks.base import SEVERAL_FIELDS, Network, Unsupported
from pgdl_measures.networks.calling import Given
from pgdl_measures.networks.choosing import FUNCTION, KERAS, TORCH, framework_of, input_shape, with_its_fields
from pgdl_measures.networks.function import FunctionNetwork, class_names_of

_AUGMENTS = (
    "two reads of one example differ, so the training set still augments. Give it with the test set's transforms, and "
    "with no dropped batch"
)


class Opened(NamedTuple):
    network: Network
    examples: UserTrainingSet
    logits: np.ndarray  # of a sample of the examples
    labels: np.ndarray


def open_weights(model: Any, data: Any) -> Network:
    """For a measure that reads no examples. A few may still show which weights the model uses, and how."""
    declared, framework = Declared.of(data), framework_of(model)
    if framework == FUNCTION:
        return FunctionNetwork(model, None)
    if framework == TORCH:
        from pgdl_measures.networks.torch.network import TorchNetwork

        if declared.data is None:
            return TorchNetwork(model, None)
        batch = some_examples(_source(model, declared, trials.SAMPLE))
        given = Given(batch, batch.labels.max() + 1, max(batch.shape, default=0), declared.kind)
        return _with_all_data(with_its_fields(model, given)[0], model, data)
    if not model.weights:
        raise InputError("the model has no weights. Build it, and load them")
    from pgdl_measures.networks.keras.adapting import has_several_outputs
    from pgdl_measures.networks.keras.network import KerasNetwork

    if has_several_outputs(model) and declared.data is not None:
        return open_both(model, data, some=trials.SAMPLE).network

    def shape() -> tuple[int, ...]:
        batch = some_examples(_source(model, declared, trials.SAMPLE))
        return batch.shape if batch.fields else fitted_shape(batch.shape, input_shape(model))

    return KerasNetwork(model, shape, weights_only=True)


@undisturbed()
def open_both(model: Any, data: Any, most: int | None = None, holder: Any = None, some: int | None = None) -> Opened:
    """`most` is all that is read of a dataset without end, and `some` of one that can be indexed.

    The work on the data lasts as long as `holder`, or the data.
    """
    declared, framework = Declared.of(data), framework_of(model)
    source, has_shards = _source(model, declared, most), is_a(data, "pgdl_ingestion", "ShardDataset")
    source = Subsample(source, some) if some and some < (source.count or 0) and not has_shards else source
    names = class_names_of(model) if framework == FUNCTION else None
    found = _scan_of_task(data) if has_shards else scan(source, names)
    if not (found.is_finite or framework == FUNCTION):  # to which NaN may be a missing cell
        raise InputError(NOT_FINITE)
    given = Given(found.sample, found.labels.classes.max() + 1, found.widest, declared.kind, source.table)
    network, fields = with_its_fields(model, given)
    with network.in_use():
        examples = _with_fields(network, found, fields) if fields else _of_one_kind(network, model, found, declared)
        if has_shards or is_of_a_task(declared.data):  # whose format says what the shape means
            examples.doubt = None
        examples.is_of_a_task = has_shards or (is_like_a_tasks(declared.data) and found.source.count is None)
        examples.fault = InputError(_AUGMENTS) if found.augments else None
        examples.share_work(declared.data if holder is None else holder)
        readable = copy.copy(examples)
        readable.fault, readable.work = None, examples.work.setdefault("checks", {})
        answers = trials.check(network, readable, found.labels)
    network.used_on_all_data = lambda own: trials.remembered(own, readable, "used", lambda: own.used_on(readable))
    network = _with_all_data(network, model, data) if isinstance(source, Subsample) else network
    return Opened(network, examples, *answers)


def _with_all_data(network: Network, model: Any, data: Any) -> Network:
    """For a network that was opened with a part of it."""
    network.used_on_all_data = lambda _: (whole := open_both(model, data).network).used_on_all_data(whole)
    return network


@functools.lru_cache(maxsize=1)
def _scan_of_task(shards: Any) -> Scan:
    """A task's examples never change, so they are read once for all its models."""
    return scan(open_source(shards, None, None, None), None)


def _source(model: Any, declared: Declared, most: int | None) -> Source:
    inputs = getattr(model, "inputs", None) if framework_of(model) == KERAS else None
    rank = len(inputs[0].shape) - 1 if inputs else None
    return open_source(declared.data, declared.label, rank, most, takes_tables=framework_of(model) == FUNCTION)


def _with_fields(network: Network, found: Scan, fields: Fields) -> UserTrainingSet:
    examples = UserTrainingSet(found, VECTORS, fields, dtype=network.dtype)
    examples.doubt = Unsupported(SEVERAL_FIELDS)
    return examples


def _of_one_kind(network: Network, model: Any, found: Scan, declared: Declared) -> UserTrainingSet:
    """The network gets its layout too."""
    batch, framework = found.sample, framework_of(model)
    shape = fitted_shape(batch.shape, input_shape(model)) if framework == KERAS and not batch.fields else batch.shape
    own = Declared(None, declared.kind) if shape != batch.shape else declared
    kind, channels, doubt = settle(network, shape, own, FIRST if framework == TORCH else LAST)
    if kind != TOKENS:
        network.layout = Layout(channels)
    elif not isinstance(network.layout, Tokens):
        network.takes_whole_numbers = True
    elif batch.inputs.dtype == np.float64:
        raise InputError(f"token ids must be whole numbers from 0 to the limit of {MAX_TOKEN_ID:,}")
    layout, width = Layout(NONE if shape != batch.shape else channels), trials.width(network, found)
    examples = UserTrainingSet(found, kind, layout, width, network.dtype)
    examples.is_for_tensorflow = framework == KERAS and network.layout.changes_nothing
    examples.doubt = InputError(doubt) if doubt else trials.free_text(network, found)
    return examples
