"""One function, one value: however a network is wrapped, a measure gives the same value or names the cause."""

import functools

import keras as keras3
import numpy as np
import pytest
import tensorflow as tf
import tf_keras as keras2

from pgdl import measure
from pgdl_measures.network import activations, layer_sources
from pgdl_measures.networks.keras.network import KerasNetwork
from pgdl_measures.networks.layers import next_bottleneck, noisy_positions
from tests.models.forms import FORMS, INPUTS, SHAPE, labelled_by, residual
from tests.networks.checks import answers, assert_same_readings, readings_of

KERAS = {"keras2": keras2, "keras3": keras3}
layers = keras2.layers


@functools.cache
def flat():
    model = residual(keras2)
    data = labelled_by(model)
    return data, readings_of(model, data)


@functools.cache
def traced_activations(keras, form):
    return tf.function(activations, autograph=False)(residual(KERAS[keras], form), INPUTS[:2])


@pytest.mark.parametrize("keras", KERAS)
@pytest.mark.parametrize("form", FORMS)
def test_every_form_has_the_same_activations(keras, form):
    expected, found = traced_activations("keras2", "flat"), traced_activations(keras, form)
    assert len(found) == len(expected) and all(
        np.allclose(*pair, atol=1e-5) for pair in zip(found, expected, strict=True)
    )


@pytest.mark.parametrize(
    ("keras", "form"),
    [("keras2", form) for form in ("nested", "swapped", "softmax activation")]
    + [("keras3", form) for form in ("plus", "stacked", "softmax layer")],
)
def test_every_form_answers_the_measures_alike(keras, form):
    data, expected = flat()
    assert_same_readings(readings_of(residual(KERAS[keras], form), data), expected)


def branching():
    """h = 2x, and the logits are 3h + h."""
    inputs = keras2.Input((2,))
    hidden = layers.Dense(2, use_bias=False, weights=[2 * np.eye(2)])(inputs)
    return keras2.Model(
        inputs, layers.Add()([hidden, layers.Dense(2, use_bias=False, weights=[3 * np.eye(2)])(hidden)])
    )


def test_a_branch_against_values_worked_out_on_paper():
    model = branching()
    graph = KerasNetwork(model, lambda: (2,)).layers
    assert layer_sources(model) == [(0,), (1,), (1, 2)] and noisy_positions(graph) == [0, 1]
    assert [next_bottleneck(graph, position) for position in range(4)] == [0, 1, 3, 3]
    # The Jacobians at x, h and 3h are 8, 4 and 1 times the identity.
    assert measure("jacobian", model, (np.eye(2), [0, 1])) == pytest.approx((64 + 16 + 1) / 2 / 3)


@pytest.mark.parametrize(("keras", "last"), [("keras2", None), ("keras3", "sigmoid")])
def test_a_single_output_is_a_binary_classifier(keras, last):
    single, double = residual(KERAS[keras], classes=1, last=last), residual(keras2, classes=2)
    *body, kernel, bias = residual(keras2, classes=1).get_weights()
    double.set_weights([*body, np.pad(kernel, [(0, 0), (1, 0)]), np.pad(bias, (1, 0))])
    data, of_other_shapes = labelled_by(double), ("weights", "affine maps", "kernel sizes")
    assert_same_readings(readings_of(single, data), readings_of(double, data), of_other_shapes)


class Subclassed(keras2.Model):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def call(self, inputs):
        return tf.nn.softmax(self.inner(inputs))


def test_a_subclassed_model_around_a_graph_has_the_graphs_values():
    (data, expected), model = flat(), Subclassed(residual(keras2))
    model.initial_weights = model.inner.initial_weights
    assert_same_readings(readings_of(model, tf.data.Dataset.from_tensor_slices(data).batch(8)), expected)


@pytest.mark.filterwarnings("ignore:The model's accuracy")
@pytest.mark.parametrize(
    ("ending", "words"),
    [
        (lambda x: layers.Lambda(tf.nn.softmax)(layers.GlobalAvgPool2D()(x)), "hides a softmax"),
        (lambda x: layers.GlobalAvgPool2D()(layers.Softmax()(x)), "averages or alters its softmax"),
        (
            lambda x: layers.Lambda(lambda z: z / tf.reduce_sum(z, 1, True))(layers.GlobalAvgPool2D()(x)),
            "probabilities",
        ),
        (lambda x: layers.GlobalAvgPool2D()(layers.Dropout(0.5)(x, training=True)), "random even with training=False"),
        (lambda x: [x, layers.ReLU()(x)], "none of the model's outputs has one logit per class"),
        (lambda x: layers.Conv2D(3, 1)(x), "not one logit per class"),
    ],
)
def test_what_cannot_be_measured_is_named(ending, words):
    inputs = keras2.Input(SHAPE)
    with pytest.raises(ValueError, match=words):
        measure("jacobian", keras2.Model(inputs, ending(inputs)), (INPUTS, np.arange(96) % 3))


@pytest.mark.filterwarnings("ignore:The model's accuracy")
@pytest.mark.parametrize(
    ("keras", "name"), [("keras2", "ResNet50"), ("keras3", "MobileNetV2"), ("keras3", "DenseNet121")]
)
@pytest.mark.large
def test_every_measure_runs_on_the_applications(keras, name):
    model = getattr(KERAS[keras].applications, name)(weights=None, input_shape=(32, 32, 3), classes=2)
    model.initial_weights = model.get_weights()
    data = np.random.default_rng(0).uniform(size=(24, 32, 32, 3)), np.arange(24) % 2
    values, reasons = answers(model, data)
    assert not reasons and np.isfinite(list(values.values())).all()


@pytest.mark.parametrize("last", ["softmax", tf.nn.softmax, tf.nn.log_softmax])
def test_eager_activations_end_in_the_logits_and_have_gradients(last):
    model, inputs = keras2.Sequential([layers.Dense(2, last, False, input_shape=(2,))]), tf.constant([[1.0, 2.0]])
    model.set_weights([3 * np.eye(2)])
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        logits = activations(model, inputs)[-1]
    assert logits.numpy().tolist() == [[3, 6]] and tape.gradient(logits, inputs).numpy().tolist() == [[3, 3]]


def test_a_graph_that_keras_no_longer_shows_is_refused_and_not_taken_for_one_layer(monkeypatch):
    model = residual(keras2, "stacked")
    monkeypatch.setattr("pgdl_measures.networks.keras.graph._is_graph", lambda layer: False)
    with pytest.raises(ValueError, match="cannot see into"):
        layer_sources(model)
