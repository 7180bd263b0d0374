"""A config speaks Keras 2. This says the same to Keras 3, or names what cannot be said."""

from __future__ import annotations

import inspect
from typing import Any

import tensorflow as tf

from ..files import InputError

# Arguments that Keras 3 dropped, and that do not change what a trained layer computes.
_ONLY_IN_TRAINING = ("_initializer", "_regularizer", "_constraint", "fused", "virtual_batch_size", "implementation")
_HARMLESS = {
    "groups": 1,
    "renorm": False,
    "time_major": False,
    "ragged": False,
    "sparse": False,
    "output_padding": None,
}
_HINTS = ("batch_input_shape", "input_length", "seed", "noise_shape", "rng_type", "trainable")
_STILL_TAKEN = ("input_shape", "input_dim", "alpha")


def translate(name: str, arguments: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    if name == "RandomCrop":  # in inference Keras 2's crops and resizes, and Keras 3's does nothing
        return "Resizing", {"height": arguments["height"], "width": arguments["width"], "crop_to_aspect_ratio": True}
    if not hasattr(tf.keras.layers, name):
        raise InputError(f"Keras 3 has no {name}. Use --keras 2.")
    taken = _arguments_of(getattr(tf.keras.layers, name))
    translated = {}
    for key, value in arguments.items():
        if key in taken:
            translated[key] = _translate_value(name, key, value)
        elif not (key.endswith(_ONLY_IN_TRAINING + _HINTS) or (key, value) in list(_HARMLESS.items())):
            raise InputError(f"Keras 3's {name} does not take {key} = {value!r}. Use --keras 2.")
    if name == "InputLayer" and "batch_input_shape" in arguments:
        translated["batch_shape"] = arguments["batch_input_shape"]
    return name, translated


def _arguments_of(layer_class: Any) -> set[str]:
    """Its own, and those that it passes on to the base layer."""
    own = inspect.signature(layer_class.__init__).parameters
    passes_on = any(parameter.kind is parameter.VAR_KEYWORD for parameter in own.values())
    return (
        {*own, *_STILL_TAKEN, *inspect.signature(tf.keras.layers.Layer.__init__).parameters} if passes_on else set(own)
    )


def _translate_value(name: str, key: str, value: Any) -> Any:
    if key == "name" and value:
        return value.replace("/", "_")
    if key.endswith("activation") and value == "hard_sigmoid":
        return _hard_sigmoid
    if (name, key) == ("BatchNormalization", "axis") and isinstance(value, list):
        if len(value) > 1:
            raise InputError("Keras 3's BatchNormalization takes only one axis. Use --keras 2.")
        return value[0]
    return value


def _hard_sigmoid(x: tf.Tensor) -> tf.Tensor:
    """Keras 3's has another slope."""
    return tf.clip_by_value(0.2 * x + 0.5, 0.0, 1.0)
