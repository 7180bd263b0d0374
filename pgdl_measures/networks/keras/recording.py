"""Looks inside any Keras model, subclassed or of tokens, by noting its layers' calls while its own code is traced."""

from __future__ import annotations

import contextlib
import functools
from typing import Any, Callable, Iterator, Mapping, NamedTuple, Sequence

import tensorflow as tf

from pgdl_measures.data.layouts import TOKEN_FIELDS
from pgdl_measures.networks.base import Unsupported
from pgdl_measures.networks.keras.graph import Slot, Step, steps_to
from pgdl_measures.networks.keras.heads import as_logits, before_squashing, only_output
from pgdl_measures.networks.keras.layer_kinds import is_keras_own, kind_of, layers_in

PASSING_ON = ("Identity", "Cast", "EnsureShape")
OF_SHAPES_ALONE = ("Shape", "ShapeN", "Size", "Rank", "ZerosLike", "OnesLike")
_OF_SCALINGS = {"Mul", "RealDiv", "AddV2", "Sub", "BiasAdd", "Const", "ReadVariableOp", *PASSING_ON}


class Recording(NamedTuple):
    steps: list[Step]
    values: list[tf.Tensor]  # by position. The last is the logits


@contextlib.contextmanager
def calling(replacements: Sequence[tuple[Any, Callable[..., Any]]]) -> Iterator[None]:
    """Meanwhile each layer calls its replacement, which gets the layer's own method first."""
    methods = [(layer, name, call) for layer, call in replacements for name in ("call", "quantized_call")]
    before = [(vars(layer), name, vars(layer).get(name)) for layer, name, _ in methods]
    try:
        for layer, name, call in methods:
            vars(layer)[name] = functools.wraps(layer.call)(functools.partial(call, getattr(layer, name, None)))
        yield
    finally:
        for attributes, name, earlier in before:
            attributes.pop(name, None)
            attributes.update({} if earlier is None else {name: earlier})


def leaves_of(layer: Any) -> list[Any]:
    """Keras's own layers count as one, even attention, which has parts. Models and custom layers are opened."""
    inner = layers_in(layer) if hasattr(layer, "layers") or not is_keras_own(type(layer).call) else []
    found = [leaf for part in inner if kind_of(part) != "InputLayer" for leaf in leaves_of(part)] if inner else [layer]
    return list({id(leaf): leaf for leaf in found if not hasattr(leaf, "update_state")}.values())  # no metrics


class Recorder:
    """Stands in for the model. With an `embedding`, it takes what `Tokens.for_model` makes."""

    def __init__(self, model: Any, fields: Sequence[str] = (), embedding: Any = None) -> None:
        self.model, self.fields, self.embedding = model, fields, embedding
        self.path: Sequence[int] = ()  # from its output back to its logits, by the places among each op's inputs
        self._leaves = leaves_of(model)

    def __call__(self, batch: tf.Tensor, training: bool = False) -> tf.Tensor:
        return self._run(batch, lambda *_: None)

    def record(self, batch: tf.Tensor) -> Recording:
        """Only while a function is traced, since the ops show what feeds each layer."""
        slots = {} if self.embedding else {batch.name: Slot()}
        tensors = dict.fromkeys(slots.values(), batch)

        def slot_of(tensor: tf.Tensor) -> Slot | None:
            """Whatever the model's own code computed since the last layers counts as one step."""
            while tensor.name not in slots and tensor.op.type in PASSING_ON:
                tensor = tensor.op.inputs[0]
            if tensor.name not in slots and tensor.dtype.is_floating:
                parents, op_types = _nearest(tensor, slots)
                if parents:
                    slots[tensor.name] = Slot(OwnCode(len(parents) == 1 and op_types <= _OF_SCALINGS), parents)
                    tensors[slots[tensor.name]] = tensor
            return slots.get(tensor.name)

        def note(layer: Any, inputs: Any, outputs: Any) -> None:
            inputs, outputs = (list(filter(_is_float, tf.nest.flatten(part))) for part in (inputs, outputs))
            if any(output.graph is not batch.graph for output in outputs):
                raise Unsupported(
                    f"this measure cannot follow {layer.name}, which is called in a tf.function or a loop"
                )
            parents = [slot for slot in map(slot_of, inputs) if slot is not None]
            for output in outputs if parents or (layer is self.embedding and not slots) else ():
                slots[output.name] = Slot(layer, (tuple(parents), {})) if parents else Slot()
                tensors[slots[output.name]] = output
                if layer.weights:  # its activation may be the final softmax
                    slots.setdefault(before_squashing(output).name, slots[output.name])

        output = self._run(batch, note)
        last = slot_of(before_squashing(output))
        if last is None or last.layer is None:
            raise Unsupported("this measure looks at hidden layers, and the model shows none")
        calls, ordered = steps_to(last)
        return Recording(calls, [*(tensors[slot] for slot in ordered[:-1]), as_logits(before_squashing(output))])

    def _run(self, batch: tf.Tensor, note: Callable[[Any, Any, Any], None]) -> tf.Tensor:
        def noted(layer: Any, call: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
            outputs = call(*args, **kwargs)
            if layer is self.embedding and batch.shape[-1] > len(TOKEN_FIELDS):
                outputs = tf.cast(batch[..., len(TOKEN_FIELDS) :], outputs.dtype)
            if any(outputs is given for given in args):  # as from dropout
                outputs = tf.identity(outputs)
            note(layer, (args, kwargs), outputs)
            return outputs

        with calling([(layer, functools.partial(noted, layer)) for layer in self._leaves]):
            output = only_output(self.model(self._as_given(batch), training=False))
        return functools.reduce(lambda tensor, place: tensor.op.inputs[place], self.path, output)

    def _as_given(self, batch: tf.Tensor) -> Any:
        if self.embedding is None:
            return batch
        parts = {name: tf.cast(batch[..., index], tf.int32) for index, name in enumerate(TOKEN_FIELDS)}
        return {name: parts[name] for name in self.fields} if self.fields else parts[TOKEN_FIELDS[0]]


class OwnCode:
    name = "the model's own code"

    def __init__(self, is_a_scaling: bool) -> None:
        self.is_a_scaling = is_a_scaling


def _is_float(item: Any) -> bool:
    return tf.is_tensor(item) and hasattr(item, "graph") and item.dtype.is_floating


def _nearest(tensor: tf.Tensor, slots: Mapping[str, Slot]) -> tuple[list[Slot], set[str]]:
    """Also the types of the ops on the way."""
    found, waiting, seen, op_types = [], [tensor], {tensor.name}, set()
    for here in waiting:
        if here.name in slots:
            found.append(slots[here.name])
        elif here.op.type not in OF_SHAPES_ALONE and here.dtype.is_floating:
            waiting += [source for source in here.op.inputs if source.name not in seen]
            seen.update(source.name for source in here.op.inputs)
            op_types.add(here.op.type)
    return found, op_types
