"""Turns a model's folder into the Keras model that a submission receives."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from ..files import InputError
from .config import checked_layers, inputs_of, is_stack
from .kit_api import Sequential, make_layer, model_def_to_keras_sequential
from .model_files import ModelFiles, require_fit
from .settings import standard_settings


def load_model(folder: Path) -> tuple[Sequential, str]:
    """The trained model, and a warning if its initial weights had to be left out."""
    files = ModelFiles(folder)
    model = _build_from(files)
    shapes = [[tuple(variable.shape) for variable in layer] for layer in layer_variables(model)]
    require_fit(shapes, files.weights, files.weights_path)
    assign_weights(model, files.weights)
    initial, warning = files.initial_weights()
    if initial is not None:
        set_initial_weights(model, initial)
    return model, warning


def _build_from(files: ModelFiles) -> Sequential:
    try:
        return build_model(files.layers, files.input_shape)
    except InputError as error:
        raise InputError(f"{files.config}: {error}") from None
    except (AttributeError, TypeError, ValueError) as error:
        cause = str(error).strip().splitlines()[0][:200]
        raise InputError(f"{files.config}: Keras cannot build this model ({cause}). Correct the config.") from None


def assign_weights(model: Sequential, weights: list[list[np.ndarray]]) -> None:
    for layer, arrays in zip(layer_variables(model), weights):
        for variable, array in zip(layer, arrays):
            variable.assign(array)
    for owner in model.layers:
        if hasattr(owner, "adapt"):  # a Normalization computes with copies of its weights
            owner.finalize_state()


def set_initial_weights(model: Sequential, weights: list[list[np.ndarray]]) -> None:
    """In the order of `model.get_weights()`."""
    arrays = {id(v): array for layer, own in zip(layer_variables(model), weights) for v, array in zip(layer, own)}
    object.__setattr__(model, "initial_weights", [arrays[id(variable)] for variable in model.weights])


def build_model(layers: list[dict[str, Any]], input_shape: list[int]) -> Sequential:
    with standard_settings():
        if not is_stack(layers):
            return build_graph(checked_layers(layers), input_shape)
        model = model_def_to_keras_sequential(layers)
        model.build((None, *input_shape))
    return model


class GraphModel(tf.keras.Model):
    """As with the kit's Sequential, a call can put its input on a gradient tape."""

    def __call__(self, x: Any, tape: Any = None, *args: Any, **kwargs: Any) -> Any:
        if tape:
            tape.watch(x)
        return super().__call__(x, *args, **kwargs)


def build_graph(definitions: list[dict[str, Any]], input_shape: list[int]) -> GraphModel:
    layers: list[Any] = []
    outputs = {-1: tf.keras.Input(tuple(input_shape))}
    for index, definition in enumerate(definitions):
        layers.append(layers[definition["same_as"]] if "same_as" in definition else make_layer(definition))
        inputs = [outputs[source] for source in inputs_of(definitions, index)]
        outputs[index] = layers[-1](inputs if len(inputs) > 1 else inputs[0])
    model = GraphModel(inputs=outputs[-1], outputs=outputs[len(definitions) - 1])
    # Keras sorts `layers` in a way of its own, and a weights file goes by the config.
    own = [layer for layer, definition in zip(layers, definitions) if "same_as" not in definition]
    object.__setattr__(model, "layers_in_config_order", own)
    return model


def layer_variables(model: Sequential) -> list[list[Any]]:
    """The variables of each layer that has any, in the order of a weights file."""
    layers: Any = getattr(model, "layers_in_config_order", model.layers)
    return [[*layer.trainable_weights, *layer.non_trainable_weights] for layer in layers if layer.weights]
