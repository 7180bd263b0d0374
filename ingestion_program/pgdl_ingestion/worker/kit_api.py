"""What the 2020 kit's `model_utils` offers to entries, under the same names."""

from __future__ import annotations

import functools
from typing import Any

import tensorflow as tf

from ..files import InputError
from .config import checked_layers, is_stack
from .keras3 import translate
from .more_layers import MORE_ACTIVATIONS, MORE_LAYERS


class Sequential(tf.keras.Sequential):
    """A model whose call can put its input on a gradient tape."""

    def __call__(self, x: Any, tape: Any = None, *args: Any, **kwargs: Any) -> Any:
        if tape:
            tape.watch(x)
        return super().__call__(x, *args, **kwargs)


@functools.lru_cache(maxsize=None)
def _recording(layer_class: type) -> type:
    def call_and_record(self: Any, x: Any, *args: Any, **kwargs: Any) -> Any:
        object.__setattr__(self, "_last_seen_input", x)  # Keras would track the tensor as part of the layer
        return layer_class.__call__(self, x, *args, **kwargs)

    # Layer names derive from the class name, and entries may branch on them: this is the kit's.
    return type("wrapped_layer", (layer_class,), {"__call__": call_and_record})


def wrap_layer(layer_cls: type, *args: Any, **kwargs: Any) -> Any:
    """A layer that keeps its latest input as `_last_seen_input`."""
    return _recording(layer_cls)(*args, **kwargs)


def model_def_to_keras_sequential(model_def: list[dict[str, Any]]) -> Sequential:
    layers = checked_layers(model_def)
    if not is_stack(layers):
        raise InputError("this model is a graph, not a sequence. Use the model that complexity() is given.")
    return Sequential([make_layer(definition) for definition in layers])


def make_layer(definition: dict[str, Any]) -> Any:
    arguments: dict[str, Any] = {
        key: MORE_ACTIVATIONS.get(value, value) if key.endswith("activation") and isinstance(value, str) else value
        for key, value in definition.items()
        if key != "inputs"
    }
    name = arguments.pop("layer_name")
    if name not in MORE_LAYERS and hasattr(tf.keras, "ops"):
        name, arguments = translate(name, arguments)
    return wrap_layer(MORE_LAYERS.get(name) or getattr(tf.keras.layers, name), **arguments)


@tf.function
def get_jacobian(model: Sequential, inputs: tf.Tensor) -> dict[int, tf.Tensor | None]:
    """For each layer's index, the batch Jacobian of the logits with respect to that layer's input."""
    with tf.GradientTape(persistent=True) as tape:
        logits = model(inputs, tape=tape)
    seen = [getattr(layer, "_last_seen_input", None) for layer in model.layers]
    return {
        index: None if x is None else tf.nest.map_structure(lambda part: tape.batch_jacobian(logits, part), x)
        for index, x in enumerate(seen)
    }
