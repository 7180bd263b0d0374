"""Traces the measures, and looks up each numeric op among the GPU kernels that TensorFlow registers."""

import functools
import re

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.framework import kernels, op_callbacks, op_def_registry

from pgdl.submissions.catalogue import MEASURES, measure_module
from pgdl.tasks.zoo.architectures import describe_layers
from pgdl.tasks.zoo.spec import Recipe
from pgdl_ingestion.worker.models import build_model
from pgdl_measures.networks.keras import tracing
from tests.keras_models import as_dataset, convolutional_network
from tests.support import QUICK_SETTINGS

pytestmark = pytest.mark.skipif(not tf.test.is_built_with_cuda(), reason="this TensorFlow registers no GPU kernels")

_NOT_NUMBERS = (tf.variant, tf.resource, tf.string)
_GRAPH_PLUMBING = ("Placeholder", "PartitionedCall", "StatefulPartitionedCall", "While", "StatelessWhile")


def dtypes_of(definition, inputs, outputs):
    """Each type attribute of an op, read off the tensors that it governs."""
    found = {}
    for arguments, tensors in ((definition.input_arg, inputs), (definition.output_arg, outputs)):
        position = 0
        for argument in arguments:
            if argument.type_attr:
                found[argument.type_attr] = tensors[position].dtype
            position += len(tensors) - len(arguments) + 1 if argument.number_attr else 1
    return tuple(found.items())


def trace(function):
    """Every op that runs eagerly or enters a graph, with its dtypes. None may multiply float32 while TF32 is on."""
    seen, in_tf32 = set(), set()
    tf.config.experimental.enable_tensor_float_32_execution(True)
    tracing._traces.clear()

    def note(op_type, inputs, attrs, outputs, op_name=None, graph=None):
        definition = op_def_registry.get(op_type)
        inputs = [tf.convert_to_tensor(value) for value in inputs] if graph is None else inputs
        numeric = outputs and not any(tensor.dtype in _NOT_NUMBERS for tensor in [*inputs, *outputs])
        if definition is not None and numeric and op_type not in _GRAPH_PLUMBING:
            seen.add((op_type, dtypes_of(definition, inputs, outputs)))
            is_product = re.search("Conv|MatMul|Einsum", definition.name) and outputs[0].dtype == tf.float32
            if is_product and tf.config.experimental.tensor_float_32_execution_enabled():
                in_tf32.add(op_type)

    op_callbacks.add_op_callback(note)
    try:
        function()
    finally:
        op_callbacks.remove_op_callback(note)
    assert not in_tf32
    return seen


def has_gpu_kernel(op_type, dtypes):
    def accepts(kernel):
        allowed = {constraint.name: constraint.allowed_values.list.type for constraint in kernel.constraint}
        return all(dtype.as_datatype_enum in allowed[name] for name, dtype in dtypes if name in allowed)

    registered = kernels.get_registered_kernels_for_op(op_type).kernel
    return any(kernel.device_type in ("GPU", "DEFAULT") and accepts(kernel) for kernel in registered)


def ops_of(name, model=None, **settings):
    rng = np.random.default_rng(0)
    dataset = as_dataset(rng.normal(size=(90, 8, 8, 3)), np.arange(90) % 3)
    model = model or convolutional_network((8, 8, 3), 3)
    return trace(lambda: measure_module(name).complexity(model, dataset, **settings))


FORWARD, BACKWARD = {"Conv2D"}, {"Conv2D", "Conv2DBackpropInput", "ReluGrad"}
# Ops that the trace must show, or it has missed a part of the measure. Three measures only read the weights.
EXPECTED = {
    "fractal": FORWARD | {"LowerBound", "UnsortedSegmentSum", "Log"},
    "boundary_scaling": BACKWARD,
    "gap_estimate": BACKWARD,
    "jacobian": BACKWARD,
    "distance_from_init": set(),
    "weight_norm": set(),
    "vc_dimension": set(),
    "dbi_mixup": FORWARD | {"MaxPool"},
    "mixup_margin": BACKWARD,
    "augmentation": FORWARD | {"AdjustSaturation", "ResizeBilinear", "DepthwiseConv2dNative"},
    "kv_margin": BACKWARD,
    "augment_margin": BACKWARD | {"AdjustHue", "ResizeBilinear"},
    "vpm": FORWARD,
    "path_norm": FORWARD,
    "spectral_margin": FORWARD,
    "pac_bayes_flatness": FORWARD,
    "train_error": FORWARD,
    "adaptive_sharpness": BACKWARD | {"Conv2DBackpropFilter"},
    "constrained_margin": BACKWARD,
    "gi_score": FORWARD,
    "hessian": BACKWARD | {"Conv2DBackpropFilter"},
}


@functools.cache
def zoo_network(architecture, head):
    tf.keras.utils.set_random_seed(0)  # constrained_margin has no backward pass unless some example is classified right
    recipe = Recipe(architecture, width=4, batch_norm=True, dropout=0.1, head=head)
    model = build_model(describe_layers(recipe, 3), [8, 8, 3])
    model.initial_weights = model.get_weights()
    return model


@pytest.mark.parametrize("name", [*MEASURES, "hessian"])
@pytest.mark.parametrize(("architecture", "head"), [("vgg", "dense"), ("nin", "average")])
def test_every_numeric_op_has_a_gpu_kernel(name, architecture, head):
    ops = ops_of(name, zoo_network(architecture, head), **QUICK_SETTINGS.get(name, {}))
    assert EXPECTED[name] <= {op_type for op_type, _ in ops}
    assert [op for op in ops if not has_gpu_kernel(*op)] == []


def test_distances_are_out_of_tf32s_reach():
    products = {dict(dtypes)["T"] for op_type, dtypes in ops_of("fractal", batches=2) if op_type == "MatMul"}
    assert products == {tf.float64, tf.float32}  # the distances, and the network's own dense layer


def test_the_check_would_notice_a_cpu_only_op():
    (op,) = (
        op for op in trace(lambda: tf.raw_ops.NthElement(input=tf.ones(2), n=tf.constant(0))) if op[0] == "NthElement"
    )
    assert not has_gpu_kernel(*op)
