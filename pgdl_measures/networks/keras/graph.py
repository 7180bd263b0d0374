"""Reads a Keras model, of any Keras version, as one flat graph of layers."""

from __future__ import annotations

from typing import Any, NamedTuple, Sequence

import numpy as np
import tensorflow as tf

from pgdl_measures.networks.keras.heads import is_squashing, only_reshapes
from pgdl_measures.networks.keras.layer_kinds import is_keras_own, kind_of
from pgdl_measures.networks.layers import in_order


class Slot:
    """Stands for one tensor: the model's input, or the output of one call of a layer."""

    def __init__(self, layer: Any = None, arguments: Any = ()) -> None:
        self.layer, self.arguments = layer, arguments  # positional and keyword, with slots in place of tensors
        self.parents: list[Slot] = [item for item in tf.nest.flatten(arguments) if isinstance(item, Slot)]
        self.depth: int = 1 + max((parent.depth for parent in self.parents), default=-1)
        self.position = 0


class Step(NamedTuple):
    """One call of a layer. Position 0 is the model's input, and position i + 1 the output of step i."""

    layer: Any
    sources: tuple[int, ...]
    arguments: Any

    def run(self, values: Sequence[tf.Tensor] | dict[int, tf.Tensor]) -> tf.Tensor:
        args, kwargs = tf.nest.map_structure(lambda x: values[x.position] if isinstance(x, Slot) else x, self.arguments)
        is_layer = hasattr(self.layer, "trainable")  # Keras 3 also has bare operations, such as a + b
        return self.layer(*args, **({**kwargs, "training": False} if is_layer else kwargs))


def steps(model: Any) -> list[Step]:
    """Every call that leads to the logits, with nested models opened and a final softmax left out.

    Their order follows from the graph alone: not from names, nesting, or the order of an Add's inputs.
    """
    if hasattr(model, "plain_steps"):
        return model.plain_steps
    if not (_is_stack(model) or _is_graph(model)):
        raise ValueError(
            "this measure looks at hidden layers, so it needs a sequential or functional model without its own `call`"
        )
    outputs = tf.nest.flatten(_expand(model, (Slot(),), {}))
    if len(outputs) != 1:
        raise ValueError(
            f"the model has {len(outputs)} outputs, and a measure needs one: the logits. "
            "Wrap it in a model that returns only those"
        )
    return steps_to(outputs[0])[0]


def steps_to(output: Slot) -> tuple[list[Step], list[Slot]]:
    """Also the slot at each position."""
    slots = in_order(_beneath_the_head(output), describe)
    for position, slot in enumerate(slots):
        slot.position = position
    calls = [Step(slot.layer, tuple(parent.position for parent in slot.parents), slot.arguments) for slot in slots[1:]]
    return calls, slots


def _is_stack(layer: Any) -> bool:
    return any(kind.__name__ == "Sequential" for kind in type(layer).__mro__) and is_keras_own(type(layer).call)


def _is_graph(layer: Any) -> bool:
    """Keras has no public way to walk a graph. Should this name go, a model is refused, and never read in part."""
    return bool(getattr(layer, "_nodes_by_depth", None)) and is_keras_own(type(layer).call)


def _expand(layer: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """The slots of a layer's outputs."""
    if kwargs.get("training"):
        raise ValueError(
            f"the layer {layer.name} is called with training=True, so it has no inference mode. Leave that argument out"
        )
    if _is_stack(layer):
        output = args[0] if args else kwargs["inputs"]
        for inner in layer.layers:
            output = output if kind_of(inner) == "InputLayer" else _expand(inner, (output,), {})
        return output
    if _is_graph(layer):
        return _expand_graph(layer, tf.nest.flatten(args[0] if args else kwargs["inputs"]))
    if not is_keras_own(type(layer).call) or hasattr(layer, "layers"):
        _require_nothing_hidden(layer)
    return Slot(layer, (tuple(args), dict(kwargs)))


def _expand_graph(model: Any, inputs: list[Slot]) -> Any:
    if len(model.inputs) != len(inputs):
        raise ValueError(
            f"the model has {len(model.inputs)} inputs, and a measure can give it only one. "
            "Wrap it in a model with one input"
        )
    slots = {id(tensor): slot for tensor, slot in zip(model.inputs, inputs)}
    for depth in sorted(model._nodes_by_depth, reverse=True):
        for node in model._nodes_by_depth[depth]:
            layer, arguments, outputs = _parts_of(node)
            if id(outputs[0]) not in slots:
                args, kwargs = tf.nest.map_structure(lambda item: slots.get(id(item), item), arguments)
                results = tf.nest.flatten(_expand(layer, args, kwargs))
                if len(results) != len(outputs):
                    raise ValueError(f"this measure cannot follow the layer {layer.name}, which gives several tensors")
                slots.update(zip(map(id, outputs), results))
    outputs = [slots[id(tensor)] for tensor in model.outputs]
    return outputs[0] if len(outputs) == 1 else outputs


def _parts_of(node: Any) -> tuple[Any, Any, list[Any]]:
    if hasattr(node, "operation"):  # Keras 3
        return node.operation, (node.arguments.args, node.arguments.kwargs), tf.nest.flatten(node.outputs)
    if hasattr(node, "call_args"):
        return node.layer, (node.call_args, node.call_kwargs), tf.nest.flatten(node.outputs)
    return node.outbound_layer, ((node.input_tensors,), node.arguments or {}), tf.nest.flatten(node.output_tensors)


def _require_nothing_hidden(layer: Any) -> None:
    if any(len(weight.shape) > 1 for weight in getattr(layer, "weights", ())):
        raise ValueError(
            f"this measure looks at hidden layers, and cannot see into {layer.name}, a {type(layer).__name__}. "
            "It needs a sequential or functional model in its place"
        )


def _beneath_the_head(output: Slot) -> Slot:
    """A layer that has the softmax as its activation stays, as the last."""
    slot = output
    while slot.layer is not None and only_reshapes(slot.layer):
        slot = slot.parents[0]
    if slot.layer is None or not is_squashing(slot.layer):
        return output
    return slot if getattr(slot.layer, "weights", None) else _beneath_the_head(slot.parents[0])


def describe(slot: Slot) -> tuple[Any, ...]:
    """For `in_order`."""
    layer = slot.layer
    with tf.init_scope():
        weights = layer.get_weights() if hasattr(layer, "get_weights") else []
    checksum = float(np.sum(weights[0], dtype=np.float64)) if weights else 0.0
    kind = "" if layer is None else kind_of(layer)
    return -sum(array.size for array in weights), kind, str(getattr(layer, "pool_size", "")), checksum
