"""Turns a model's folder into the Keras model that a submission receives."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from ..files import InputError
from ._graphs import build_graph
from ._settings import standard_settings
from .config import checked_layers, is_stack, read_config
from .kit_api import Sequential, model_def_to_keras_sequential
from .weights import read_weights


def load_model(folder: Path) -> tuple[Sequential, str]:
    """The trained model, and a warning if its initial weights had to be left out."""
    config_path, weights_path = folder / "config.json", folder / "weights.hdf5"
    layers, input_shape = read_config(config_path)
    weights = read_weights(weights_path)
    _refuse_oversized(layers, weights, weights_path)
    try:
        model = build_model(layers, input_shape)
    except InputError as error:
        raise InputError(f"{config_path}: {error}") from None
    except (AttributeError, TypeError, ValueError) as error:
        cause = str(error).strip().splitlines()[0][:200]
        raise InputError(f"{config_path}: Keras cannot build this model ({cause}). Correct the config.") from None

    variables = layer_variables(model)
    _require_fit(variables, weights, weights_path)
    assign_weights(model, weights)

    initial_path = folder / "weights_init.hdf5"
    if initial_path.exists():
        initial = read_weights(initial_path)
        try:
            _require_fit(variables, initial, initial_path)
        except InputError as error:
            return model, f"{error} As in the 2020 kit, the model runs without initial_weights."
        set_initial_weights(model, initial)
    return model, ""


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


def layer_variables(model: Sequential) -> list[list[Any]]:
    """The variables of each layer that has any, in the order of a weights file."""
    layers: Any = getattr(model, "layers_in_config_order", model.layers)
    return [[*layer.trainable_weights, *layer.non_trainable_weights] for layer in layers if layer.weights]


def _refuse_oversized(layers: list[dict[str, Any]], weights: list[list[np.ndarray]], path: Path) -> None:
    """Building allocates what the config asks for, so a mistyped width must be caught first."""
    widest = max((size for layer in weights for array in layer for size in array.shape), default=0)
    for layer in layers:
        width = layer.get("units", layer.get("filters"))
        if isinstance(width, int) and width > widest:
            raise _misfit(path, f"the config has a layer of width {width}, the file none above {widest}")


def _require_fit(variables: list[list[Any]], weights: list[list[np.ndarray]], path: Path) -> None:
    if len(variables) != len(weights):
        raise _misfit(path, f"the config has {len(variables)} layers with weights, the file {len(weights)}")
    for index, (layer, arrays) in enumerate(zip(variables, weights)):
        needed, found = [tuple(variable.shape) for variable in layer], [array.shape for array in arrays]
        if needed != found:
            raise _misfit(path, f"weighted layer {index} needs shapes {needed}, the file has {found}")


def _misfit(path: Path, cause: str) -> InputError:
    return InputError(f"{path}: the weights do not fit config.json: {cause}. Use the files of one model.")
