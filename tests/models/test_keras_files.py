"""Checkpoints from Keras 2 and 3 become descriptions that compute the same, and none can run code."""

import json
import zipfile
from pathlib import Path

import h5py
import keras as keras3
import numpy as np
import pytest
import tensorflow as tf
import tf_keras as keras2

from pgdl.tasks.importing.checkpoints import KerasReader
from pgdl.tasks.importing.description import require_same_logits
from pgdl.tasks.importing.from_keras import describe_keras
from pgdl.tasks.importing.keras_files import load_checkpoint
from pgdl_ingestion.files import InputError
from pgdl_ingestion.worker.config import checked_layers
from pgdl_measures.network import predict_logits
from tests.models.forms import INPUTS, SHAPE, residual

KERAS = {"keras2": keras2, "keras3": keras3}
pytestmark = pytest.mark.filterwarnings("ignore")


def through_a_file(model, name, inputs=INPUTS[:8]):
    model.save(name)
    checkpoint = KerasReader().read(Path(name), None, inputs, {})
    checked_layers(json.loads(json.dumps(checkpoint.description.layers)))
    require_same_logits(checkpoint.description.build()(inputs).numpy(), predict_logits(model, inputs).numpy())
    return checkpoint.description.layers


@pytest.mark.parametrize("keras", KERAS)
@pytest.mark.parametrize(
    ("form", "suffix"), [("nested", "h5"), ("plus", "keras"), ("stacked", "keras"), ("softmax activation", "h5")]
)
def test_every_form_has_one_description(keras, form, suffix):
    def unordered(layers):
        return [{**layer, "inputs": sorted(layer.get("inputs", []))} for layer in layers]

    found = through_a_file(residual(KERAS[keras], form), f"model.{suffix}")
    assert unordered(found) == unordered(describe_keras(residual(keras2), SHAPE)[0].layers)


@pytest.mark.parametrize("keras", KERAS.values())
def test_a_plain_stack_is_written_as_the_2020_kit_reads_it(keras):
    layers = keras.layers
    body = [layers.Conv2D(2, 3, kernel_regularizer="l2"), layers.BatchNormalization(), layers.LeakyReLU(0.1)]
    model = keras.Sequential([keras.Input(SHAPE), *body, layers.GlobalAvgPool2D(), layers.Dense(3, "softmax")])
    model.compile("adam", "sparse_categorical_crossentropy")
    assert through_a_file(model, "model.keras") == [
        {"layer_name": "Conv2D", "filters": 2, "kernel_size": [3, 3]},
        {"layer_name": "BatchNormalization"},
        {"layer_name": "LeakyReLU", "alpha": pytest.approx(0.1)},
        {"layer_name": "GlobalAveragePooling2D"},
        {"layer_name": "Dense", "units": 3},
    ]


@pytest.mark.parametrize(("keras", "ops"), [(keras2, tf), (keras3, keras3.ops)])
def test_preprocessing_bare_operations_and_activations(keras, ops):
    layers, inputs = keras.layers, keras.Input(SHAPE)
    normalise = layers.Normalization()
    normalise.adapt(INPUTS)
    x = layers.Conv2D(4, 3, activation="hard_sigmoid")(normalise(layers.RandomFlip()((inputs - 0.5) / 2)))
    x = layers.DepthwiseConv2D(3, activation=tf.nn.relu if keras is keras2 else "hard_silu")(2 * x)
    x = layers.Conv2D(4, 1, groups=2, activation="swish")(ops.tanh(x) * x)
    x = (
        tf.reduce_mean(tf.concat([x, x], -1), [1, 2])
        if keras is keras2
        else ops.mean(ops.concatenate([x, x], -1), (1, 2))
    )
    assert len(through_a_file(keras.Model(inputs, ops.sigmoid(layers.Dense(3)(x))), "model.keras")) == 13


@pytest.mark.parametrize(
    ("keras", "name"), [(keras2, "EfficientNetB0"), (keras3, "MobileNetV3Small"), (keras3, "ResNet50V2")]
)
@pytest.mark.large
def test_the_applications(keras, name):
    model = getattr(keras.applications, name)(weights=None, input_shape=(32, 32, 3), classes=3)
    assert len(through_a_file(model, "model.keras", np.tile(255 * INPUTS[:4], (1, 4, 4, 1)))) > 100


@pytest.mark.parametrize("keras", KERAS.values())
@pytest.mark.parametrize("name", ["model.keras", "model.h5"])
def test_a_lambda_is_refused_before_it_can_run(keras, name):
    keras.Sequential([keras.Input((2,)), keras.layers.Lambda(lambda x: open("ran", "w").close() or x, (2,))]).save(name)
    Path("ran").unlink(missing_ok=True)
    with pytest.raises(InputError, match="could run code"):
        load_checkpoint(Path(name))
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    "edit",
    [
        {"activation": {"module": "os", "class_name": "function", "config": "getcwd"}},
        {"activation": "os.getcwd"},
        {"kernel_initializer": {"module": "keras.utils", "class_name": "get_file", "config": {}}},
        {"kernel_initializer": {"module": "pathlib", "class_name": "Zeros", "config": {}}},
        {"function": "io.write_file"},
    ],
)
def test_a_config_that_names_other_code_is_refused(edit):
    keras3.Sequential([keras3.Input((2,)), keras3.layers.Dense(2)]).save("model.h5")
    with h5py.File("model.h5", "a") as file:
        config = json.loads(file.attrs["model_config"])
        config["config"]["layers"][1]["config"] |= edit
        file.attrs["model_config"] = json.dumps(config)
    with pytest.raises(InputError, match="could run code"):
        load_checkpoint(Path("model.h5"))


def test_other_files_are_named():
    model = keras2.Sequential([keras2.layers.Dense(2, input_shape=(2,))])
    model.save_weights("weights.h5")
    model.save("linked.h5")
    with h5py.File("linked.h5", "a") as file:
        file["elsewhere"] = h5py.ExternalLink("weights.h5", "/")
    Path("cut.h5").write_bytes(Path("weights.h5").read_bytes()[:2000])
    with zipfile.ZipFile("other.keras", "w") as archive:
        archive.writestr("model.weights.npz", "")
    for name, words in {
        "weights.h5": "without a model",
        "linked.h5": "outside itself",
        "cut.h5": "damaged",
        "other.keras": "does not hold just",
    }.items():
        with pytest.raises(InputError, match=words):
            load_checkpoint(Path(name))
    assert (load_checkpoint(Path("weights.h5"), like=model).get_weights()[0] == model.get_weights()[0]).all()


def test_a_translation_that_differs_is_caught():
    logits = np.random.default_rng(0).normal(size=(8, 3))
    with pytest.raises(InputError, match="differ from the original's"):
        require_same_logits(logits + 0.02, logits)


@pytest.mark.parametrize("keras", KERAS.values())
@pytest.mark.parametrize("suffix", ["keras", "h5"])
def test_a_layer_as_an_activation(keras, suffix):
    layers, inputs = keras.layers, keras.Input(SHAPE)
    hidden = layers.Conv2D(4, 3, activation=layers.LeakyReLU(0.1))(inputs)
    hidden = layers.Add()([hidden, layers.Activation(layers.ELU(0.5))(hidden)])
    model = keras.Model(inputs, layers.Dense(3, activation=layers.Softmax())(layers.Flatten()(hidden)))
    assert through_a_file(model, f"model.{suffix}")[1] == {"layer_name": "LeakyReLU", "alpha": pytest.approx(0.1)}
    with pytest.raises(InputError, match="has a PReLU as its activation, which a task cannot hold"):
        describe_keras(keras.Sequential([keras.Input((4,)), layers.Dense(3, activation=layers.PReLU())]), (4,))


@pytest.mark.parametrize("keras", KERAS.values())
@pytest.mark.parametrize("suffix", ["keras", "h5"])
@pytest.mark.parametrize("has_input", [True, False])
def test_a_sequentials_weights_alone_as_the_initial_checkpoint(keras, suffix, has_input):
    body = [keras.layers.Conv2D(2, 3), keras.layers.Flatten(), keras.layers.Dense(3)]
    model = keras.Sequential([keras.Input(SHAPE)] * has_input + body)
    model(INPUTS[:2])
    model.save_weights("start.weights.h5")
    start = model.get_weights()
    model.set_weights([array + 1 for array in start])
    model.save(f"model.{suffix}")
    found = KerasReader().read(Path(f"model.{suffix}"), Path("start.weights.h5"), INPUTS[:8], {}).initial_weights
    np.testing.assert_equal([array for layer in found for array in layer], start)
