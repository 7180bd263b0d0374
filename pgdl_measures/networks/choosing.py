"""Chooses the `Network` for a user's model, and the fields of an example that it gets."""

import contextlib
from typing import Any

import numpy as np

from pgdl_ingestion.files import InputError
from pgdl_measures.data.layouts import ADDED_PADDING, Tokens
from pgdl_measures.data.readers.checks import Shape, fitted_shape
from pgdl_measures.data.readers.fields import Fields
from pgdl_measures.data.readers.sources import is_a
from pgdl_measures.networks.base import Network
from pgdl_measures.networks.calling import Given, are_close, blaming_the_shape
from pgdl_measures.networks.estimators import is_estimator
from pgdl_measures.networks.function import FunctionNetwork, is_booster
from pgdl_measures.networks.trials import PADDING_MATTERS

KERAS, TORCH, FUNCTION = "Keras", "PyTorch", "function"


def framework_of(model: Any) -> str:
    if is_a(model, "torch", "Module"):
        return TORCH
    if hasattr(model, "get_weights") and hasattr(type(model), "trainable_weights"):
        return FUNCTION if is_a(model, "keras", "JAXTrainer") else KERAS
    if is_estimator(model) or is_booster(model) or (callable(model) and not isinstance(model, type)):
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


def with_its_fields(model: Any, given: Given) -> tuple[Network, Fields | None]:
    """The model gets the fields beside the main one, unless it cannot take them or they change none of its outputs."""
    batch, arguments = given.batch, _arguments_of(model)
    named, numbers = [key for key in batch.others if key in arguments], [*batch.numbers]
    if unreadable := [key for key in named if key not in numbers]:
        raise InputError(f"the model takes {unreadable[0]}, which is no array of numbers of one shape. Make it one")
    for keys in dict.fromkeys(filter(None, map(tuple, (numbers, named)))):
        try:
            network, fields, expected = _answers(model, given, keys)
        except InputError:
            if list(keys) == named:
                raise
            continue
        with contextlib.suppress(InputError):
            if are_close(_answers(model, given, ())[2], expected, 1e-5):
                break
        lengths = (batch.inputs[..., 0] != ADDED_PADDING).sum(axis=1) if batch.fields else np.array([given.width])
        if lengths.min() < given.width:
            shortest = given._replace(batch=batch.rows([lengths.argmin()] * 2), width=lengths.min())
            if not are_close(_answers(model, shortest, keys)[2][0], expected[lengths.argmin()], 0.02):
                raise InputError(PADDING_MATTERS)
        network.has_fields = True
        return network, fields
    alike = [key for key, own in batch.numbers.items() if own.shape == batch.inputs.shape]
    if alike and batch.keyword not in ("", "pixel_values", *arguments) and framework_of(model) != FUNCTION:
        raise InputError(f"the model takes only one input, and the field {alike[0]} may be it too. Keep just that one")
    with blaming_the_shape(batch.shape):
        return _network(model, given), None


def _answers(model: Any, given: Given, others: tuple[Any, ...]) -> tuple[Network, Fields | None, np.ndarray]:
    """The logits, with those fields beside the main one."""
    padding = getattr(getattr(model, "config", None), "pad_token_id", None) or 0
    given = given._replace(fields=Fields(given.batch, others, given.width, padding) if others else None)
    with blaming_the_shape(given.fields.shapes if given.fields else given.batch.shape):
        network = _network(model, given)
        return network, given.fields, network.logits(given.inputs)


def _network(model: Any, given: Given) -> Network:
    if framework_of(model) == TORCH:
        from pgdl_measures.networks.torch.network import TorchNetwork

        return TorchNetwork(model, given)
    if framework_of(model) == FUNCTION:
        return FunctionNetwork(model, given)
    from pgdl_measures.networks.keras.adapting import keras_network

    if given.fields or not given.batch.fields:
        shape = given.inputs.shape[1:]
        return keras_network(model, given, shape if given.fields else fitted_shape(shape, input_shape(model)))
    if not isinstance((network := keras_network(model, given, (given.width, 3))).layout, Tokens):
        raise InputError(
            "the examples are tokens, and no Embedding layer of the model gets their input_ids. "
            "Give the model with its embedding"
        )
    return network


def _arguments_of(model: Any) -> list[Any]:
    """Those that it asks for by name, and the places of those that it requires."""
    if framework_of(model) == TORCH:
        from pgdl_measures.networks.torch.calling import parameters_of
        from pgdl_measures.networks.torch.evaluating import with_wrappers

        known = parameters_of(with_wrappers(model)[-1])
        required = sum(own.default is own.empty and own.kind < own.VAR_POSITIONAL for own in known.values())
        return [*known, *range(required)]
    if framework_of(model) == KERAS:
        from pgdl_measures.networks.keras.adapting import input_names

        return [*input_names(model), *range(len(input_names(model)))]
    return []
