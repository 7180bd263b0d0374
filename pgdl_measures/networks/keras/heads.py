"""Finds the logits, however a classifier ends: in a softmax, a sigmoid, or a single output."""

from __future__ import annotations

from typing import Any, Mapping

import tensorflow as tf

from pgdl_measures.networks.keras.layer_kinds import activation_of, kind_of

_SQUASHING = ("softmax", "logsoftmax", "sigmoid")
_RESHAPING_LAYERS = ("Flatten", "Reshape", "Dropout", "Identity", "Squeeze", "Cast")
_RESHAPING_OPS = ("Identity", "Cast", "Reshape", "Squeeze", "EnsureShape")
_BLURRING_OPS = ("Mean", "AvgPool", "Max", "Maximum", "Minimum", "ClipByValue", "AddV2", "AddN", "RealDiv", "Log")


def is_squashing(layer: Any) -> bool:
    names = (kind_of(layer).split(".")[-1], activation_of(layer))
    return any(name.lower().replace("_v2", "").replace("_", "") in _SQUASHING for name in names)


def only_reshapes(layer: Any) -> bool:
    return kind_of(layer) in _RESHAPING_LAYERS or (kind_of(layer), activation_of(layer)) == ("Activation", "linear")


def only_output(outputs: Any) -> tf.Tensor:
    found = tf.nest.flatten(outputs["logits"] if isinstance(outputs, Mapping) and "logits" in outputs else outputs)
    if len(found) != 1:
        raise ValueError(
            f"the model has {len(found)} outputs, and a measure needs one: the logits. "
            "Wrap it in a model that returns only those"
        )
    return found[0]


def before_squashing(output: tf.Tensor) -> tf.Tensor:
    """The input of the softmax or sigmoid that gave `output`, else `output`. In a trace, it sees into any code."""
    op = _skipping(output, _RESHAPING_OPS)
    if op.type.lower() in _SQUASHING:
        return before_squashing(op.inputs[0])
    if _skipping(output, _RESHAPING_OPS + _BLURRING_OPS).type == "Softmax":
        raise ValueError(
            "the model averages or alters its softmax, so it has no logits. End it in the softmax, or before"
        )
    return output


def _skipping(tensor: tf.Tensor, op_types: tuple[str, ...]) -> tf.Operation:
    while tensor.op.type in op_types:
        tensor = tensor.op.inputs[0]
    return tensor.op


def as_logits(output: tf.Tensor) -> tf.Tensor:
    """[examples, classes]. A single output z is a binary classifier's, with the logits 0 and z."""
    sizes = [size for size in output.shape[1:] if size != 1]
    if len(sizes) > 1:
        raise ValueError(
            f"the model returns the shape {tuple(output.shape[1:])}, and not one logit per class. "
            "Give the model with its classification head"
        )
    output = tf.cast(output, tf.float32)
    if len(output.shape) != 2:
        output = tf.reshape(output, [tf.shape(output)[0], sizes[0] or -1 if sizes else 1])
    return output if sizes else tf.concat([tf.zeros_like(output), output], 1)
