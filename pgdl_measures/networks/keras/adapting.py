"""Brings a user's Keras model into the form that `KerasNetwork` takes: one input of floats, and logits that show."""

from __future__ import annotations

import contextlib
import sys
from typing import Any

import numpy as np
import tensorflow as tf

from pgdl_measures.data.readers.fields import Fields
from pgdl_measures.network import map_batches
from pgdl_measures.networks import outputs
from pgdl_measures.networks.calling import Given, are_close
from pgdl_measures.networks.keras.heads import only_output
from pgdl_measures.networks.keras.layer_kinds import is_keras_own
from pgdl_measures.networks.keras.network import KerasNetwork
from pgdl_measures.networks.keras.weights import initial_weights

_LAST_TENSORS = 96  # among which the logits are looked for


def input_names(model: Any) -> list[str]:
    inputs = getattr(model, "inputs", None) or []
    return list(model.input) if inputs and isinstance(getattr(model, "input", None), dict) else [x.name for x in inputs]


def keras_network(model: Any, given: Given, shape: tuple[int, ...]) -> KerasNetwork:
    """`shape` is one input's, as the model takes it."""
    inputs = given.inputs if given.batch.fields else given.inputs.reshape(-1, *shape)
    if has_several_outputs(model):
        networks = [keras_network(part, given, shape) for part in _models_by_output(model)]
        members = [own.logits(inputs) for own in networks]
        return networks[outputs.member_with_logits(members, given.batch.labels, given.classes)]
    dtypes = {str(getattr(own.dtype, "name", own.dtype)) for own in getattr(model, "inputs", None) or []}
    if given.fields:
        network = KerasNetwork(_taking_one_vector(model, given.fields, shape), lambda: shape)
        network.takes_whole_numbers |= any(dtype.kind != "f" for dtype in given.fields.dtypes.values())
    else:
        network = KerasNetwork(model, lambda: shape, given.batch.fields)
        if network.takes_whole_numbers and any("int" in dtype for dtype in dtypes):
            network = _on_floats(model, inputs, shape) or network
    if given.fields or (network.model is model and dtypes & {"float64", "int64", "int32"}) or model.dtype == "float64":
        network.dtype = inputs.dtype.type
    _find_the_logits(network, inputs)
    return network


def has_several_outputs(model: Any) -> bool:
    """Of a functional model, unless one is named as the logits."""
    is_several = len(getattr(model, "outputs", None) or ()) > 1
    return is_several and not (isinstance(model.output, dict) and "logits" in model.output)


def _models_by_output(model: Any) -> list[Any]:
    """One for each output that may be the logits."""
    found = [x for x in model.outputs if "float" in str(x.dtype) and outputs.is_by_class((None, *x.shape[1:]), None)]
    if not found:
        raise ValueError("none of the model's outputs has one logit per class. Give it with its classification head")
    parts = [_keras_of(model).Model(model.input, output) for output in found]
    if hasattr(model, "initial_weights"):
        initial = dict(zip(map(id, model.weights), initial_weights(model)))
        for part in parts:
            vars(part)["initial_weights"] = [initial[id(own)] for own in part.weights]
    return parts


def _keras_of(model: Any) -> Any:
    return sys.modules[next(filter(is_keras_own, type(model).__mro__)).__module__.partition(".")[0]]


def _like(model: Any, other: Any) -> Any:
    vars(other).update({"initial_weights": model.initial_weights} if hasattr(model, "initial_weights") else {})
    return other


def _taking_one_vector(model: Any, fields: Fields, size: tuple[int, ...]) -> Any:
    keras, names, parts = _keras_of(model), input_names(model), {}
    vector = keras.Input(size, dtype="float64")
    for key, place, shape in fields.places():

        def cut(x: Any, place: slice = place, shape: Any = shape, dtype: Any = fields.dtypes[key]) -> tf.Tensor:
            return tf.cast(tf.reshape(x[:, place], shape), dtype)

        parts[key] = keras.layers.Lambda(cut, dtype="float64")(vector)
    if not fields.are_named:
        given: Any = list(parts.values())[: len(names) or None]
    elif names:
        given = {name: parts[name] for name in names}
        given = given if isinstance(getattr(model, "input", None), dict) else list(given.values())
    else:
        given = parts
    return _like(model, keras.Model(vector, model(given)))


def _on_floats(model: Any, inputs: np.ndarray, shape: tuple[int, ...]) -> KerasNetwork | None:
    """The same layers behind an input of floats, if they take whole numbers only as quantities, as pixels are."""
    keras = _keras_of(model)
    with contextlib.suppress(Exception):  # the user's own code may raise any kind
        twin = keras.models.clone_model(model, keras.Input(shape), clone_function=lambda layer: layer)
        found, expected = (np.asarray(only_output(own(inputs, training=False))) for own in (twin, model))
        network = KerasNetwork(_like(model, twin), lambda: shape)
        return network if are_close(found, expected, 1e-4) and not network.takes_whole_numbers else None
    return None


def _find_the_logits(network: KerasNetwork, inputs: np.ndarray) -> None:
    """The trace is searched only where the plain reading fails, or gives what a softmax or sigmoid may have made."""
    with contextlib.suppress(ValueError):
        found = network.logits(inputs)
        if found.min() < 0 < found.max() and not outputs.is_normalised(found):
            return
    recorder = network.recorder()
    paths: list[Any] = []

    def last_steps(batch: tf.Tensor) -> list[tf.Tensor]:
        waiting: list[Any] = [((), recorder(batch))]
        for path, tensor in waiting:
            sources = [((*path, place), own) for place, own in enumerate(tensor.op.inputs) if own.dtype.is_floating]
            sources = [] if "MatMul" in tensor.op.type or "Conv" in tensor.op.type else sources
            seen = {own.name for _, own in waiting}
            waiting += [own for own in sources if own[1].name not in seen and len(waiting) < _LAST_TENSORS]
        order = {op: number for number, op in enumerate(batch.graph.get_operations())}
        steps = [own for own in waiting if own[1].shape.rank and outputs.is_by_class(own[1].shape.as_list(), None)]
        steps.sort(key=lambda own: order[own[1].op])
        paths.extend(path for path, _ in steps)
        return [tensor for _, tensor in steps]

    steps = map_batches(last_steps, network.layout.for_model(inputs).astype(network.dtype))
    if paths[-1:] == [()]:
        precision = 2e-2 if any(own.dtype.size < 4 for own in steps) else outputs.PRECISION
        rows = [np.float64(tf.cast(own, tf.float64)).reshape(len(inputs), -1) for own in steps]
        place = outputs.logits_among(rows, precision)
        with contextlib.suppress(ValueError):
            if are_close(network.logits(inputs), outputs.with_two_classes(rows[place]), precision * 100):
                return
        network.take_logits_at(paths[place])
