"""Predicted labels, in half precision if asked. Only the argmax matters, so near-ties alone need float32."""

from __future__ import annotations

import os
import warnings
from typing import Any

import tensorflow as tf

from pgdl_measures.data.rows import rows_of
from pgdl_measures.network import OfModel, map_batches, predict_logits
from pgdl_measures.networks.keras.graph import steps
from pgdl_measures.networks.keras.heads import as_logits, before_squashing
from pgdl_measures.networks.keras.layer_kinds import settings_of
from pgdl_measures.networks.keras.network import KerasNetwork
from pgdl_measures.networks.opening import as_network
from pgdl_measures.sampling import require

_CALIBRATION_EXAMPLES = 128
_SAFETY = 1.5  # times the largest error seen on those

_CPU_FLAGS = {"bfloat16": {"avx512_bf16", "amx_bf16"}, "float16": {"avx512_fp16", "amx_fp16"}}
_GPU_CAPABILITY = {"bfloat16": (8, 0), "float16": (7, 0)}


def predict_labels(model: tf.keras.Model, inputs: tf.Tensor, precision: str = "float32") -> tf.Tensor:
    """Where the hardware lacks the precision, this is float32 throughout."""
    require(precision in ("float32", *_CPU_FLAGS), "precision must be float32, bfloat16 or float16")
    network = as_network(model, lambda: inputs.shape[1:])
    model = network.as_a_graph if isinstance(network, KerasNetwork) else None
    if precision != "float32" and (model is None or not hardware_has(precision)):
        what = "kind of model" if model is None else "hardware or TensorFlow"
        warnings.warn(f"This {what} has no {precision}, so float32 is used.", stacklevel=1)
        precision = "float32"
    if precision == "float32":
        return tf.argmax(network.logits(inputs), 1)

    rough = half_precision_logits(model, inputs, precision)
    errors = rough[:_CALIBRATION_EXAMPLES] - predict_logits(model, inputs[:_CALIBRATION_EXAMPLES])
    doubt = _SAFETY * tf.reduce_max(tf.reduce_max(errors, 1) - tf.reduce_min(errors, 1))
    best, second = tf.unstack(tf.math.top_k(rough, 2).values, axis=1)
    near_ties = tf.where(~((best - second > doubt) & tf.math.is_finite(best)))  # an overflow is redone too
    labels = tf.argmax(rough, 1)
    if not len(near_ties):
        return labels
    exact = tf.argmax(predict_logits(model, rows_of(inputs, near_ties.numpy()[:, 0])), 1)
    return tf.tensor_scatter_nd_update(labels, near_ties, exact)


def half_precision_logits(model: tf.keras.Model, inputs: tf.Tensor, precision: str) -> tf.Tensor:
    """From a copy of the model, whose last layer with weights and all after it stay in float32."""
    calls = steps(model)
    head = max((index for index, step in enumerate(calls) if getattr(step.layer, "weights", None)), default=0)
    copies = {id(step.layer): _in_precision(step.layer, precision) for step in calls[:head]}

    def run(batch: tf.Tensor) -> tf.Tensor:
        values = [batch]
        for index, step in enumerate(calls):
            copy = copies[id(step.layer)] if index < head else None
            if copy is None:
                values.append(step.run({source: tf.cast(values[source], tf.float32) for source in step.sources}))
            else:
                values.append(step._replace(layer=copy).run(values))
        return values[-1]

    run(tf.constant(inputs[:1]))  # builds the copies
    for step in calls[:head]:
        if copies[id(step.layer)] is not None:
            copies[id(step.layer)].set_weights(step.layer.get_weights())
    return map_batches(OfModel(lambda _, batch: as_logits(before_squashing(run(batch))), None), inputs)


def _in_precision(layer: Any, precision: str) -> Any:
    """None for a layer that its settings may not describe. That one stays in float32."""
    settings = settings_of(layer)
    if not settings or "function" in settings:
        return None
    activation = {"activation": layer.activation} if "activation" in settings else {}
    return type(layer).from_config({**settings, **activation, "dtype": f"mixed_{precision}"})


def hardware_has(precision: str) -> bool:
    if not hasattr(tf.config.experimental, "get_memory_info"):  # a TensorFlow before 2.5 lacks the kernels
        return False
    gpus = tf.config.list_physical_devices("GPU")
    if gpus:
        capability = tf.config.experimental.get_device_details(gpus[0]).get("compute_capability", (0, 0))
        return capability >= _GPU_CAPABILITY[precision]
    if not os.path.exists("/proc/cpuinfo"):
        return False
    with open("/proc/cpuinfo") as info:
        return bool(_CPU_FLAGS[precision] & set(info.read().split()))
