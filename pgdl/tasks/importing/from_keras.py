"""Describes a Keras 2 or Keras 3 model. A final softmax or sigmoid is left out, and with it whatever only trains."""

import inspect
import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import tf_keras

from pgdl.tasks.importing.description import INPUT, Description, Layer
from pgdl_ingestion.files import InputError
from pgdl_ingestion.worker.config import is_known_layer
from pgdl_measures.networks.keras.graph import Slot, Step, steps
from pgdl_measures.networks.keras.heads import is_squashing
from pgdl_measures.networks.keras.layer_kinds import is_keras_own, kind_of

_NOT_NEEDED = ("_initializer", "_regularizer", "_constraint", "name", "dtype", "trainable", "seed", "input_length")
_ACTIVATION_LAYERS = ("Activation", "ELU", "LeakyReLU", "ReLU", "Softmax", "ThresholdedReLU")  # without weights
_KERAS_2_ACTIVATIONS = {
    "silu": "swish",
    "hard_silu": "hard_swish",
    "softmax_v2": "softmax",
    "log_softmax_v2": "log_softmax",
}

# Bare operations, as in `a + b`, by the last part of their names in lower case.
_ARITHMETIC = {
    "add": "Add",
    "subtract": "Subtract",
    "multiply": "Multiply",
    "truediv": "",
    "truedivide": "",
    "divide": "",
}
ACTIVATIONS = ("relu", "relu6", "tanh", "sigmoid", "silu", "swish", "gelu", "elu", "selu", "softplus", "softmax")
OPERATIONS = (
    *_ARITHMETIC,
    *ACTIVATIONS,
    "concat",
    "concatenate",
    "reduce_mean",
    "mean",
    "reshape",
    "log_softmax",
    "logsoftmax",
)


def describe_keras(model: Any, input_shape: Sequence[int]) -> tuple[Description, list[Any]]:
    """Also the model's own layers that have weights, in the description's order."""
    description, calls, weighted = Description(list(input_shape)), steps(model), []
    places = [INPUT]  # of each tensor, in the description
    first_uses: dict[int, int] = {}
    for index, step in enumerate(calls):
        inputs, weights = [places[source] for source in step.sources], getattr(step.layer, "weights", [])
        is_operation = not hasattr(step.layer, "trainable") or hasattr(step.layer, "symbol")
        name, arguments = _operation(step) if is_operation else _layer(step.layer)
        if index == len(calls) - 1 and is_squashing(step.layer):
            arguments.pop("activation", None)
        if weights and first_uses.setdefault(id(step.layer), len(description.layers)) != len(description.layers):
            place = description.add(name, inputs, same_as=first_uses[id(step.layer)])
        else:
            place = description.add(name, inputs, step.layer.get_weights() if weights else None, **arguments)
            weighted += [step.layer] * bool(weights)
        inner = getattr(step.layer, "activation", None)
        if _is_layer(inner) and not (index == len(calls) - 1 and is_squashing(inner)):  # a config can only name one
            name, arguments = _layer(inner)
            place = description.add(name, [place], **arguments)
        places.append(place)
    return description, weighted


def _is_layer(activation: Any) -> bool:
    return hasattr(activation, "get_config")


def is_only_for_training(kind: str) -> bool:
    """Augmentation layers, of which Keras 3 has many."""
    return kind.startswith("Random") and kind != "RandomCrop"


def _layer(layer: Any) -> tuple[str, Layer]:
    kind = kind_of(layer)
    if is_only_for_training(kind) or kind == "Identity":
        return "Activation", {"activation": "linear"}
    if not (is_keras_own(type(layer).call) and is_known_layer(kind)):
        raise InputError(f"its layer {layer.name} is a {type(layer).__name__}, which a task cannot hold")
    settings, is_keras_3 = layer.get_config(), not isinstance(layer, tf_keras.layers.Layer)
    if kind == "LeakyReLU" and "negative_slope" in settings:
        settings["alpha"] = settings.pop("negative_slope")
    if kind == "BatchNormalization" and np.ravel(settings["axis"]).tolist() == [layer.input_spec.ndim - 1]:
        settings["axis"] = -1
    for key in {"activation", "recurrent_activation"} & set(settings):
        function = getattr(layer, key)
        if _is_layer(function) and (kind_of(function) not in _ACTIVATION_LAYERS or "recurrent_initializer" in settings):
            raise InputError(f"its layer {layer.name} has a {kind_of(function)} as its {key}, which a task cannot hold")
        name = "linear" if _is_layer(function) else function.__name__
        settings[key] = (
            "hard_sigmoid_6" if is_keras_3 and name == "hard_sigmoid" else _KERAS_2_ACTIVATIONS.get(name, name)
        )
    # Only what differs from Keras 2's defaults, since the 2020 kit's Keras knows fewer arguments.
    defaults = {
        key: p.default for key, p in inspect.signature(getattr(tf_keras.layers, kind).__init__).parameters.items()
    }
    defaults |= {"data_format": "channels_last"} if "data_format" in settings else {}
    defaults |= {"activation": "linear"} if defaults.get("activation", "") is None else {}
    defaults |= {"keepdims": False} if "keepdims" in settings else {}
    needed = {
        key: _plain(value) for key, value in settings.items() if key in defaults and not key.endswith(_NOT_NEEDED)
    }
    return kind, {
        key: value
        for key, value in needed.items()
        if defaults[key] is inspect.Parameter.empty or value != _plain(defaults[key])
    }


def _plain(value: Any) -> Any:
    if isinstance(value, dict) and value.get("class_name") in ("__numpy__", "__tensor__"):
        return value["config"]["value"]
    return json.loads(json.dumps(value, default=lambda array: np.asarray(array).tolist()))


def _operation(step: Step) -> tuple[str, Layer]:
    args, kwargs = step.arguments
    name = kind_of(step.layer).split(".")[-1].lower()
    given = [*args, *(value for key, value in kwargs.items() if key != "name")]
    options = {**vars(step.layer), **kwargs}  # Keras 3 keeps them on the operation
    if name in _ARITHMETIC and len(step.sources) == 2 and _ARITHMETIC[name]:
        return _ARITHMETIC[name], {}
    if name in _ARITHMETIC and len(step.sources) == 1 and (isinstance(given[0], Slot) or name in ("add", "multiply")):
        constant = np.asarray(given[1] if isinstance(given[0], Slot) else given[0], float)
        scale, offset = {"add": (1, constant), "subtract": (1, -constant), "multiply": (constant, 0)}.get(name) or (
            1 / constant,
            0,
        )
        return "Rescaling", {"scale": _plain(scale), "offset": _plain(offset)}
    if name in ACTIVATIONS:
        return "Activation", {
            "activation": "gelu_tanh" if options.get("approximate") else _KERAS_2_ACTIVATIONS.get(name, name)
        }
    if name in ("concat", "concatenate"):
        return "Concatenate", {"axis": options.get("axis", given[-1])}
    if name in ("reduce_mean", "mean") and _plain(options.get("axis", args[1:] and args[1])) == [1, 2]:
        return "GlobalAveragePooling2D", {"keepdims": True} if options.get("keepdims") else {}
    if name == "reshape" and len(step.sources) == 1:
        return "Reshape", {"target_shape": _plain(options.get("newshape") or given[1])[1:]}
    raise InputError(f"it uses the operation {kind_of(step.layer)} in a way that a task cannot hold. Use a layer")
