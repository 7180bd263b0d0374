"""Spares Keras 2 the work that it repeats for every model. Each model is still a new object, with new layers."""

from __future__ import annotations

import contextlib
from typing import Any, Iterator

import numpy as np
import tensorflow as tf
from tensorflow.python import pywrap_tfe
from tensorflow.python.eager import context

_MOST_SHAPES = 10_000

_output_specs: dict[str, tuple[tf.TensorSpec, str]] = {}  # with the output's name after the layer's own
_definitions: dict[int, str] | None = None  # by the layer's id, while a model is built that is about to get weights


@contextlib.contextmanager
def quick_build() -> Iterator[None]:
    """Layers that are built inside have zeros for weights."""
    global _definitions
    _definitions = {}
    _run_ops_as_functions(False)
    try:
        yield
    finally:
        _definitions = None
        _run_ops_as_functions(True)


def _run_ops_as_functions(usual: bool) -> None:
    """Usually TensorFlow compiles each new eager op, which costs a millisecond for every variable that is made."""
    is_usual = getattr(context, "run_eager_op_as_function_enabled", bool)
    if is_usual() and hasattr(pywrap_tfe, "TFE_ContextSetRunEagerOpAsFunction"):
        context.ensure_initialized()
        pywrap_tfe.TFE_ContextSetRunEagerOpAsFunction(context.context()._handle, usual)


def note_definition(layer: Any, definition: dict[str, Any]) -> None:
    if _definitions is not None and not getattr(layer, "activity_regularizer", None):
        _definitions[id(layer)] = repr(definition)


def quick_methods(layer_class: Any) -> dict[str, Any]:
    """For a subclass of a layer. Only Keras 2 calls the second, and only since TensorFlow 2.4."""

    def add_weight(self: Any, *args: Any, **kwargs: Any) -> Any:
        if _definitions is not None and "initializer" in kwargs:
            kwargs["initializer"] = _zeros
        return layer_class.add_weight(self, *args, **kwargs)

    def infer_output(self: Any, inputs: Any, args: Any, kwargs: Any, masks: Any) -> Any:
        """Keras traces each layer's call just to learn its output's shape. That is done once per kind of call."""
        is_masked = any(mask is not None for mask in tf.nest.flatten(masks))
        if _definitions is None or id(self) not in _definitions or is_masked:
            return layer_class._infer_output_signature(self, inputs, args, kwargs, masks)
        key = _definitions[id(self)] + repr([tensor.type_spec for tensor in tf.nest.flatten(inputs)])
        if key in _output_specs:
            with tf.name_scope(self.name + "/"):
                self._maybe_build(inputs)
            self._set_save_spec(inputs, args, kwargs)
            spec, suffix = _output_specs[key]
            return type(tf.nest.flatten(inputs)[0])(spec, name=self.name + suffix)
        output = layer_class._infer_output_signature(self, inputs, args, kwargs, masks)
        is_plain = hasattr(output, "type_spec") and getattr(output, "_keras_mask", None) is None
        if is_plain and output.name.startswith(self.name + "/") and len(_output_specs) < _MOST_SHAPES:
            _output_specs[key] = output.type_spec, output.name[len(self.name) :]
        return output

    return {"add_weight": add_weight, "_infer_output_signature": infer_output}


def _zeros(shape: Any, dtype: Any = None, **_: Any) -> tf.Tensor:
    return tf.constant(np.zeros(tuple(shape), tf.as_dtype(dtype or "float32").as_numpy_dtype))
