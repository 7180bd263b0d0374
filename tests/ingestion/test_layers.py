"""Every layer that a config may name loads, and computes the same, under each Keras."""

import json
import os
from pathlib import Path

import numpy as np
import pytest

from pgdl.tasks.writing import TaskWriter, stack_config
from pgdl_ingestion.files import InputError
from pgdl_ingestion.worker import config
from pgdl_ingestion.worker.models import build_model, load_model
from tests.support import ROOT, read, run_script

SHAPES = {1: [6, 4], 2: [6, 6, 4], 3: [4, 4, 4, 4]}
CONVOLUTION = {"filters": 4, "kernel_size": 3, "strides": 2, "padding": "same", "activation": "relu"}


def cases():
    """A layer's name, its arguments, and the rank of its input without the channels."""
    for rank in SHAPES:
        for stem in ("Conv", "Convolution"):
            yield f"{stem}{rank}D", CONVOLUTION, rank
            yield f"{stem}{rank}DTranspose", CONVOLUTION, rank
            if rank < 3:
                yield f"Separable{stem}{rank}D", {**CONVOLUTION, "depth_multiplier": 2}, rank
        yield f"Conv{rank}D", {**CONVOLUTION, "groups": 2}, rank
        yield f"Conv{rank}D", {"filters": 4, "kernel_size": 2, "dilation_rate": 2, "use_bias": False}, rank
        if rank < 3:
            yield f"DepthwiseConv{rank}D", {"kernel_size": 3}, rank
            yield f"LocallyConnected{rank}D", {"filters": 2, "kernel_size": 3}, rank
        for pool in ("MaxPool", "MaxPooling", "AvgPool", "AveragePooling"):
            yield f"{pool}{rank}D", {"pool_size": 3, "strides": 2, "padding": "same"}, rank
            yield f"Global{pool}{rank}D", {}, rank
        yield f"ZeroPadding{rank}D", {"padding": 1}, rank
        yield f"Cropping{rank}D", {"cropping": 1}, rank
        yield f"UpSampling{rank}D", {}, rank
        yield f"SpatialDropout{rank}D", {"rate": 0.5}, rank
    for name in ("LSTM", "GRU", "SimpleRNN", "Dense"):
        yield name, {"units": 3}, 1
    for name in ("Identity", "Masking", "Flatten", "Softmax", "ELU", "LeakyReLU", "PReLU", "ThresholdedReLU", "ReLU"):
        yield name, {}, 2
    for name in ("Batch", "Layer", "Unit"):
        yield f"{name}Normalization", {}, 2
    for name in ("Dropout", "AlphaDropout", "GaussianDropout"):
        yield name, {"rate": 0.5}, 2
    for name in ("Resizing", "CenterCrop", "RandomCrop"):
        yield name, {"height": 4, "width": 3}, 2
    for name in ("Rotation", "Contrast", "Brightness"):
        yield f"Random{name}", {"factor": 0.1}, 2
    for name in ("Translation", "Zoom"):
        yield f"Random{name}", {"height_factor": 0.1, "width_factor": 0.1}, 2
    for name in ("elu", "gelu", "hard_sigmoid", "leaky_relu", "mish", "relu6", "selu", "softplus", "swish", "tanh"):
        yield "Activation", {"activation": name}, 1
    yield from [
        ("BatchNormalization", {"axis": [3], "fused": True, "renorm": False, "scale": False}, 2),
        ("Conv2D", {"filters": 8, "kernel_size": 1, "groups": 4.0, "use_bias": False}, 2),
        ("BatchNormalization", {"trainable": False}, 2),
        ("LayerNormalization", {"axis": [1, 2]}, 2),
        ("Normalization", {}, 2),
        ("GroupNormalization", {"groups": 2}, 2),
        ("LeakyReLU", {"alpha": 0.1}, 1),
        ("LSTM", {"units": 3, "time_major": False, "return_sequences": True}, 1),
        ("Dense", {"units": 3, "input_shape": [6, 4], "kernel_regularizer": "l2", "name": "a/b"}, 1),
        ("EinsumDense", {"equation": "abc,cd->abd", "output_shape": [6, 2]}, 1),
        ("Embedding", {"input_dim": 9, "output_dim": 2, "input_length": 4}, 0),
        ("InputLayer", {"input_shape": [6, 4]}, 1),
        ("Reshape", {"target_shape": [-1, 2]}, 1),
        ("Permute", {"dims": [2, 1]}, 1),
        ("RepeatVector", {"n": 2}, 0),
        ("GaussianNoise", {"stddev": 1}, 1),
        ("ActivityRegularization", {"l2": 0.1}, 1),
        ("Rescaling", {"scale": 2, "offset": 1}, 1),
        ("RandomFlip", {}, 2),
    ]


CASES = list(cases())


def value_of(folder):
    """Or the message, for a model that is refused."""
    try:
        model = load_model(folder)[0]
    except InputError as error:
        return str(error)
    inputs = np.random.RandomState(0).uniform(0, 3, (2, *model.input_shape[1:])).astype("float32")
    outputs = np.asarray(model(inputs if hasattr(model.layers[0], "embeddings") else inputs - 1, training=False))
    return float(np.sum(outputs * np.random.RandomState(1).uniform(size=outputs.shape)))


def values_in(task):
    return {folder.name: value_of(folder) for folder in Path(task).glob("model_*")}


def test_the_cases_cover_every_allowed_layer():
    import tensorflow as tf

    allowed = {name for name in dir(tf.keras.layers) if config.is_known_layer(name)}
    merging = {"Add", "Subtract", "Multiply", "Average", "Maximum", "Minimum", "Concatenate"}  # in test_graphs.py
    assert allowed - merging == {name for name, _, _ in CASES}


def test_every_layer_gives_the_same_under_keras_2_and_3(tmp_path):
    writer, rng = TaskWriter.in_place(tmp_path / "data", "layers"), np.random.default_rng(0)
    writer.examples("train", np.zeros((1, 4)), np.zeros(1))
    for index, (name, arguments, rank) in enumerate(CASES):
        layers = [{"layer_name": name, **arguments}, *[{"layer_name": "Flatten"}] * (name == "InputLayer")]
        model = build_model(layers, SHAPES.get(rank, [4]))
        model.set_weights([rng.uniform(0.1, 0.5, array.shape) for array in model.get_weights()])
        writer.model(f"model_{index}_{name}", stack_config(layers, SHAPES.get(rank, [4])), model)
        if name != "InputLayer":  # again, with every argument that Keras 2 would write down
            written = json.loads(json.dumps(model.layers[0].get_config(), default=lambda array: array.tolist()))
            layers[0] = {
                "layer_name": name,
                **{k: v for k, v in written.items() if not isinstance(v, dict) and k != "name"},
            }
            writer.model(f"model_{index}b_{name}", stack_config(layers, SHAPES.get(rank, [4])), model)
    script = f"""import json, tensorflow as tf
from tests.ingestion.test_layers import values_in
assert hasattr(tf.keras, "ops")
json.dump(values_in({str(writer.inputs)!r}), open({str(tmp_path / "values.json")!r}, "w"))"""
    result = run_script(script, cwd=ROOT, env={**os.environ, "TF_USE_LEGACY_KERAS": "0"})
    assert result.status == 0, result.text
    expected, found = values_in(writer.inputs), read(tmp_path / "values.json")
    assert len(expected) == 2 * len(CASES) - 1 and all(isinstance(value, float) for value in expected.values())
    for name in (name for name in expected if "LocallyConnected" in name):
        assert f"Keras 3 has no {name.split('_')[2]}. Use --keras 2" in found.pop(name)
    assert found == pytest.approx({name: expected[name] for name in expected if "Locally" not in name}, rel=1e-4)
