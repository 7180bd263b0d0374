"""The model's labels, in half precision if asked. Only the argmax matters, so near ties alone need float32."""

from __future__ import annotations

import contextlib
import functools
import importlib
import warnings
from pathlib import Path
from typing import Any, Callable, Iterator

import numpy as np
import tensorflow as tf
from correlation import require
from stacks import as_stack, run_stack

_MOST_EXAMPLES, _MOST_NUMBERS = 640, 256 * 32 * 32 * 3  # in one call, which bounds the memory of the activations
_CALIBRATION_EXAMPLES, _SAFETY = 128, 1.5  # a near tie lies within 1.5 times the largest error seen on those

_CPU_FLAGS = {"bfloat16": {"avx512_bf16", "amx_bf16"}, "float16": {"avx512_fp16", "amx_fp16"}}
_GPU_CAPABILITY = {"bfloat16": (8, 0), "float16": (7, 0)}

_traces: dict[Any, Any] = {}  # by architecture


@contextlib.contextmanager
def without_tf32() -> Iterator[None]:
    """TF32 keeps ten bits of a product's factors, so a value would depend on the card."""
    switches = tf.config.experimental
    had_tf32 = getattr(switches, "tensor_float_32_execution_enabled", bool)()  # TensorFlow 2.2 has none
    switch = switches.enable_tensor_float_32_execution if had_tf32 else lambda _: None
    switch(False)
    try:
        yield
    finally:
        switch(True)


@without_tf32()
def predict_labels(model: Any, inputs: Any, precision: str = "float32") -> tf.Tensor:
    exact, rows = _traced_logits(model, inputs.shape[1:]), tf.range(inputs.shape[0], dtype=tf.int64)
    if not can_use(precision, model):
        return tf.argmax(_in_batches(exact, inputs), 1)
    rough = half_precision_logits(model, inputs, precision)
    errors = rough[:_CALIBRATION_EXAMPLES] - _in_batches(exact, inputs, rows[:_CALIBRATION_EXAMPLES])
    doubt = _SAFETY * tf.reduce_max(tf.reduce_max(errors, 1) - tf.reduce_min(errors, 1))
    best, second = tf.unstack(tf.math.top_k(rough, 2).values, axis=1)
    near_ties = tf.where(~((best - second > doubt) & tf.math.is_finite(best)))  # an overflow is redone too
    if len(near_ties):
        rough = tf.tensor_scatter_nd_update(rough, near_ties, _in_batches(exact, inputs, near_ties[:, 0]))
    return tf.argmax(rough, 1)


def _traced_logits(model: Any, shape: tuple[int, ...]) -> Callable[[tf.Tensor], tf.Tensor]:
    stack = as_stack(model)
    if stack is None:
        return _trace(lambda batch: model(batch, training=False), [None, *shape])
    shapes = ((None, *shape), *(tuple(own.shape) for own in stack.weights))
    key = stack.architecture, shapes
    if key not in _traces:
        _traces[key] = _trace(functools.partial(run_stack, stack.layers), *shapes)
        stack.layers.clear()  # or the trace would keep the model alive
    return lambda batch: _traces[key](batch, *stack.weights)


def _trace(run: Callable[..., tf.Tensor], *shapes: Any) -> Callable[..., tf.Tensor]:
    def logits_of(batch: tf.Tensor, *weights: tf.Tensor) -> tf.Tensor:
        outputs = tf.cast(_before_squashing(run(batch, *weights)), tf.float32)
        sizes = [size for size in outputs.shape[1:] if size != 1]
        require(len(sizes) <= 1, f"the model returns the shape {outputs.shape[1:]}, and not one logit per class")
        logits = tf.reshape(outputs, [tf.shape(batch)[0], -1])
        return logits if sizes else tf.pad(logits, [[0, 0], [1, 0]])  # a single output z has the logits 0 and z

    return tf.function(logits_of, autograph=False).get_concrete_function(*map(tf.TensorSpec, shapes))


def _before_squashing(outputs: tf.Tensor) -> tf.Tensor:
    """The input of a final softmax or sigmoid. Two large logits can have equal sigmoids, in float32."""
    op = outputs.op
    while op.type in ("Identity", "Cast", "Reshape", "Squeeze", "EnsureShape"):
        op = op.inputs[0].op
    return _before_squashing(op.inputs[0]) if op.type in ("Softmax", "LogSoftmax", "Sigmoid") else outputs


def _in_batches(function: Callable[[tf.Tensor], tf.Tensor], inputs: Any, rows: tf.Tensor | None = None) -> tf.Tensor:
    """On all of the inputs, or on those rows."""

    def batch(cut: slice) -> tf.Tensor:
        if rows is None:
            return tf.convert_to_tensor(inputs[cut])
        return tf.gather(inputs, rows[cut]) if tf.is_tensor(inputs) else tf.constant(inputs[rows[cut].numpy()])

    size = int(np.clip(_MOST_NUMBERS // np.prod(inputs.shape[1:]), 1, _MOST_EXAMPLES))
    starts = range(0, inputs.shape[0] if rows is None else len(rows), size)
    return tf.concat([function(batch(slice(start, start + size))) for start in starts], 0)


def can_use(precision: str, model: Any) -> bool:
    """Whether to run in that half precision. It warns if that was asked for, and cannot be had."""
    require(precision in ("float32", *_CPU_FLAGS), "precision must be float32, bfloat16 or float16")
    if precision == "float32":
        return False
    lacking = "kind of model" if not _is_graph(model) else "" if hardware_has(precision) else "hardware or TensorFlow"
    if lacking:
        warnings.warn(f"This {lacking} has no {precision}, so float32 is used.", stacklevel=1)
    return not lacking


def half_precision_logits(model: tf.keras.Model, inputs: Any, precision: str) -> tf.Tensor:
    """From a copy of the model, whose last layer with weights and all after it stay in float32."""
    base = next(kind for kind in type(model).__mro__[::-1] if kind.__name__ == "Model")
    keras = importlib.import_module(base.__module__.split(".")[0])  # the one that built it: Keras 2 or 3
    layers, copies = layers_in(model), []
    head = max((index for index, layer in enumerate(layers) if layer.weights), default=0)
    in_half = {id(layer) for layer in layers[:head]}

    def copy_of(layer: Any) -> Any:
        if _is_graph(layer):
            return keras.models.clone_model(layer, clone_function=copy_of)
        settings = layer.get_config() if type(layer).call.__module__.startswith(keras.__name__) else {}
        if not settings or "function" in settings:  # they may not describe it, so it is shared as it is
            return layer
        settings["dtype"] = f"mixed_{precision}" if id(layer) in in_half else "float32"
        settings.update({"activation": layer.activation} if "activation" in settings else {})
        copies.append((type(layer).from_config(settings), layer))
        return copies[-1][0]

    copy = copy_of(model)
    copy(tf.convert_to_tensor(inputs[:1]))  # builds it
    for new, layer in copies:
        new.set_weights(layer.get_weights())
    return _in_batches(_traced_logits(copy, inputs.shape[1:]), inputs)


def _is_graph(model: Any) -> bool:
    """Sequential or functional, with no `call` of its own."""
    module = type(model).call.__module__ if hasattr(model, "layers") else ""
    return module.split(".")[0] in ("keras", "tf_keras", "tensorflow")


def layers_in(model: Any) -> list[Any]:
    return [inner for layer in model.layers for inner in layers_in(layer)] if hasattr(model, "layers") else [model]


def hardware_has(precision: str) -> bool:
    if not hasattr(tf.config.experimental, "get_memory_info"):  # a TensorFlow before 2.5 lacks the kernels
        return False
    gpus = tf.config.list_physical_devices("GPU")
    if gpus:
        capability = tf.config.experimental.get_device_details(gpus[0]).get("compute_capability", (0, 0))
        return capability >= _GPU_CAPABILITY[precision]
    flags = Path("/proc/cpuinfo")
    return flags.exists() and bool(_CPU_FLAGS[precision] & set(flags.read_text().split()))
