"""Finds out whether a Keras model takes tokens, by what its Embedding layers get."""

from __future__ import annotations

import functools
from typing import Any, Callable, NamedTuple, Sequence

import numpy as np
import tensorflow as tf

from pgdl_measures.data.layouts import IDS, MASK, TOKEN_FIELDS
from pgdl_measures.networks.keras.layer_kinds import kind_of
from pgdl_measures.networks.keras.recording import calling, leaves_of

_OF_WHOLE_NUMBERS = ("CategoryEncoding", "IntegerLookup", "Hashing")


class Intake(NamedTuple):
    embedding: Any = None  # the first that gets the model's input as it is
    fields: tuple[str, ...] = ()  # those that the model takes as a dict, or none if it takes the ids alone
    takes_whole_numbers: bool = False  # in some other way


def intake_of(model: Any, input_shape: Callable[[], Sequence[int]], fields: tuple[str, ...]) -> Intake:
    leaves, inputs = leaves_of(model), getattr(model, "inputs", None) or []
    embeddings, names = [layer for layer in leaves if kind_of(layer) == "Embedding"], _input_names(model, fields)
    is_whole = any("int" in str(x.dtype) for x in inputs) or any(kind_of(own) in _OF_WHOLE_NUMBERS for own in leaves)
    if not embeddings:
        return Intake(takes_whole_numbers=is_whole)
    shape = input_shape()[:-1] if fields else input_shape()
    ids = (np.arange(np.prod(shape)) % 3 != 1).reshape(1, *shape)  # 0 and 1, in an order that no positions have
    # A subclassed model does not say what it takes.
    forms = [(names, np.int32)] * bool(names) + [((), np.float32), ((), np.int32)]
    for number, (names, dtype) in enumerate(forms, 1):
        try:
            seen, seen_for_others = (_embedded(model, embeddings, own.astype(dtype), names) for own in (ids, ~ids))
            break
        except Exception:  # the user's own code may raise any kind
            if number == len(forms):
                raise
    for layer, given in seen:
        if np.array_equal(given, ids):
            return Intake(layer, names)
    follows_input = any(not np.array_equal(one[1], other[1]) for one, other in zip(seen, seen_for_others))
    return Intake(takes_whole_numbers=is_whole or follows_input)


def _embedded(model: Any, embeddings: Sequence[Any], ids: np.ndarray, names: Sequence[str]) -> list[tuple[Any, Any]]:
    """Each call of an embedding, with what it got."""
    seen = []

    def noted(layer: Any, call: Callable[..., Any], inputs: Any, *args: Any, **kwargs: Any) -> Any:
        if tf.executing_eagerly():
            seen.append((layer, np.asarray(inputs)))
        return call(inputs, *args, **kwargs)

    example = {name: tf.constant(ids if name == IDS else 0 * ids + (name == MASK)) for name in names}
    with calling([(layer, functools.partial(noted, layer)) for layer in embeddings]):
        model(example or tf.constant(ids), training=False)
    return seen


def _input_names(model: Any, fields: tuple[str, ...]) -> tuple[str, ...]:
    inputs, given = getattr(model, "inputs", None) or [], getattr(model, "input", None)
    if not inputs:
        return fields
    names = tuple(given if isinstance(given, dict) else (tensor.name for tensor in inputs))
    are_tokens = IDS in names and set(names) <= set(TOKEN_FIELDS)
    if len(inputs) > 1 and not are_tokens:
        raise ValueError(
            f"the model has {len(inputs)} inputs, and a measure can give it only one, or those of tokens: "
            f"{', '.join(TOKEN_FIELDS)}. Wrap it in a model with such inputs"
        )
    return names if are_tokens and (len(inputs) > 1 or isinstance(given, dict)) else ()
