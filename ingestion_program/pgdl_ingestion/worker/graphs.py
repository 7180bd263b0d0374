"""Builds a config whose layers branch or are shared."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from .config import inputs_of
from .kit_api import make_layer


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
