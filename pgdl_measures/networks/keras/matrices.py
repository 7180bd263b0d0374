"""What a trace shows of the matrices that a model's own code applies, whatever it calls them."""

from __future__ import annotations

import re
from typing import Any, NamedTuple, Sequence

import tensorflow as tf

from pgdl_measures.networks.base import Unsupported
from pgdl_measures.networks.keras.layer_kinds import is_keras_own, is_kernel
from pgdl_measures.networks.keras.recording import OF_SHAPES_ALONE, PASSING_ON, leaves_of

_PRODUCT = re.compile("MatMul|Conv|Einsum")
_ADDING_OR_LOOKING_UP = re.compile("Add|Concat|Pack|Gather|Select")
_REARRANGING = ("ReadVariableOp", "Transpose", "Reshape", "ExpandDims", *PASSING_ON)


class Matrices(NamedTuple):
    own_kernels: set[int]  # the ids of custom layers' weights that are not merely added, as positions are
    unknown_op: str  # one that applies a matrix, and is no linear layer


def matrices_in(batch: tf.Tensor, model: Any) -> Matrices:
    """After the model has run on the batch, in a trace."""
    captured, leaves = {id(outside): inside for outside, inside in batch.graph.captures}, leaves_of(model)
    in_leaves = {id(weight) for layer in leaves for weight in layer.weights}
    named = {id(own) for x in leaves for own in x.weights if is_keras_own(type(x).call) or is_kernel(own)}
    matrices = [own for own in model.weights if len(own.shape) > 1 and id(own.handle) in captured]
    tensors = {id(own): captured[id(own.handle)] for own in matrices}
    multiplied = {key for key in tensors.keys() - named if _is_multiplied(tensors[key])}
    rest = {id(own) for own in matrices if sum(size > 1 for size in own.shape) > 1} - named - multiplied

    others: set[int] = set()
    unknown = ""
    for op, origins, follows_weights in _constants_applied(batch, tensors):
        is_fixed = follows_weights and not origins and _PRODUCT.search(op)
        if is_fixed or (origins & rest and not _ADDING_OR_LOOKING_UP.search(op)):
            others, unknown = others | origins & rest, op
    if multiplied - in_leaves:
        raise Unsupported(
            "this measure looks at linear layers, and the model multiplies by a weight of its own, between its "
            "layers. Give that product a layer"
        )
    return Matrices(multiplied | others, unknown)


def _is_multiplied(tensor: tf.Tensor) -> bool:
    return any(
        _PRODUCT.search(op.type) or (op.type in _REARRANGING and _is_multiplied(op.outputs[0]))
        for op in tensor.consumers()
    )


def _constants_applied(batch: tf.Tensor, weights: dict[int, tf.Tensor]) -> Sequence[tuple[str, set[int], bool]]:
    """For each that meets the examples: the op's type, the weights that it is made of, and whether any came before."""
    origins, found = {tensor.name: {key} for key, tensor in weights.items()}, []
    follows_weights = {batch.name: False}  # for all that descends from the batch
    for op in batch.graph.get_operations():
        if op.type in OF_SHAPES_ALONE or not len(op.inputs):
            continue
        earlier = [follows_weights[own.name] for own in op.inputs if own.name in follows_weights]
        constants = [own for own in op.inputs if own.name not in follows_weights and not own.dtype.is_integer]
        made_of, outputs = [origins.get(own.name, set()) for own in constants], [own.name for own in op.outputs]
        if earlier:
            found += [(op.type, own, any(earlier)) for own in made_of]
            follows_weights.update(dict.fromkeys(outputs, any(earlier) or any(made_of)))
        else:
            origins.update(dict.fromkeys(outputs, set().union(*made_of)))
    return found
