"""Reads a model's config.json, and admits nothing that could run code."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from ..files import InputError, read_json

MAX_LAYERS = 2000
MAX_NESTING = 8
MAX_INPUT_ENTRIES = 2**26

# Layers that only compute. Lambda, wrappers, and layers that open files are absent on purpose.
_PLAIN_LAYER = re.compile(
    r"""Dense|EinsumDense|Embedding|LSTM|GRU|SimpleRNN|InputLayer|Identity|Masking|Flatten|Reshape|Permute|RepeatVector
    |(Separable|Depthwise)?Conv(olution)?[123]D(Transpose)?|LocallyConnected[12]D
    |(Global)?(Max|Avg|Average)Pool(ing)?[123]D|(ZeroPadding|Cropping|UpSampling|SpatialDropout)[123]D
    |(Batch|Layer|Group|Unit)?Normalization|(Alpha|Gaussian)?Dropout|GaussianNoise|ActivityRegularization
    |Activation|Softmax|ELU|(Leaky|P|Thresholded)?ReLU
    |Add|Subtract|Multiply|Average|Maximum|Minimum|Concatenate|Padding|Slice|AdaptivePooling|Elementwise
    |Rescaling|Resizing|CenterCrop|Random(Flip|Crop|Rotation|Translation|Zoom|Contrast|Brightness)""",
    re.VERBOSE,
)
_OBJECT_ARGUMENTS = ("_initializer", "_regularizer", "_constraint")


def read_config(path: Path) -> tuple[list[dict[str, Any]], list[int]]:
    """The layer definitions and the shape of one input."""
    config = read_json(path)
    if _is_keras_own(config):
        raise InputError(
            f'{path}: is in Keras\'s own form, from get_config or to_json, not a list of layers with a "layer_name". '
            "Save the whole model, and use `pgdl data import`."
        )
    try:
        if not isinstance(config, dict) or not {"model_config", "input_shape"} <= set(config):
            raise InputError('it needs the keys "model_config" and "input_shape"')
        return checked_layers(config["model_config"]), _checked_shape(config["input_shape"])
    except InputError as error:
        raise InputError(f"{path}: {error}. Correct the config.") from None


def _is_keras_own(config: Any) -> bool:
    part = config.get("model_config", config) if isinstance(config, dict) else config
    if isinstance(part, list):
        return any(isinstance(layer, dict) and "class_name" in layer and "layer_name" not in layer for layer in part)
    return isinstance(part, dict) and ("class_name" in part or "layers" in part)


def checked_layers(layers: Any) -> list[dict[str, Any]]:
    """The definitions, with whole numbers as integers."""
    if not isinstance(layers, list) or not 0 < len(layers) <= MAX_LAYERS:
        raise InputError(f'"model_config" must be a list of 1 to {MAX_LAYERS} layers')
    for index, layer in enumerate(layers):
        name = layer.get("layer_name") if isinstance(layer, dict) else None
        if not isinstance(name, str):
            raise InputError(f'layer {index} has no "layer_name"')
        if not _PLAIN_LAYER.fullmatch(name):
            raise InputError(f"layer {index} is {name!r}, an unknown layer or one that could run code")
    checked = [{key: _checked_value(key, value, 0) for key, value in layer.items()} for layer in layers]
    _require_wiring(checked)
    return checked


def is_known_layer(name: str) -> bool:
    return _PLAIN_LAYER.fullmatch(name) is not None


def is_stack(layers: list[dict[str, Any]]) -> bool:
    """Whether it is in the 2020 form, in which each layer feeds the next."""
    return not any("inputs" in layer or "same_as" in layer for layer in layers)


def inputs_of(layers: list[dict[str, Any]], index: int) -> list[int]:
    """The indices of the layers that feed this one. The model's input is -1."""
    return layers[index].get("inputs", [index - 1])


def _require_wiring(layers: list[dict[str, Any]]) -> None:
    unused = set(range(len(layers) - 1))
    for index, layer in enumerate(layers):
        inputs = inputs_of(layers, index)
        if not (isinstance(inputs, list) and inputs and all(type(i) is int and -1 <= i < index for i in inputs)):
            raise InputError(f'the "inputs" of layer {index} must list earlier layers, or -1 for the input')
        if "same_as" in layer:
            first = layer["same_as"]
            if first not in range(index) or layers[first]["layer_name"] != layer["layer_name"]:
                raise InputError(f'the "same_as" of layer {index} must be an earlier {layer["layer_name"]}')
            if set(layer) - {"layer_name", "same_as", "inputs"}:
                raise InputError(f"layer {index} is the same as layer {first}, so it takes no arguments")
        unused -= set(inputs)
    if unused:
        raise InputError(f"layer {min(unused)} feeds no other, and only the last may")


def _checked_value(key: str, value: Any, depth: int) -> Any:
    if depth > MAX_NESTING:
        raise InputError(f"{key!r} is nested more than {MAX_NESTING} deep")
    if isinstance(value, list):
        return [_checked_value(key, item, depth + 1) for item in value]
    if isinstance(value, dict):
        # Keras imports whatever "module" names, and unmarshals serialized functions.
        named_object = key.endswith(_OBJECT_ARGUMENTS) and set(value) <= {"class_name", "config"}
        if not named_object and not (key == "config" and depth > 0):
            raise InputError(f"{key!r} holds an object that could run code; give a plain name")
        return {name: _checked_value(name, item, depth + 1) for name, item in value.items()}
    if isinstance(value, str) and key not in ("name", "equation") and not re.fullmatch(r"[A-Za-z]\w*", value):
        raise InputError(f"{key!r} is the text {value[:40]!r}, which is neither a number nor a plain name")
    if key == "class_name" and value in ("function", "Lambda"):
        raise InputError(f"{value!r} could run code; give a plain name")
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _checked_shape(shape: Any) -> list[int]:
    sizes = _checked_value("input_shape", shape, 0)
    if not isinstance(sizes, list) or not sizes or not all(type(size) is int and size > 0 for size in sizes):
        raise InputError('"input_shape" must be a list of positive whole numbers')
    entries = 1
    for size in sizes:
        entries *= size
        if entries > MAX_INPUT_ENTRIES:
            raise InputError(f'"input_shape" has more than the limit of {MAX_INPUT_ENTRIES} entries')
    return sizes
