"""One trace serves every model of an architecture, and large examples are made anew: neither may change a value."""

import gc
import weakref

import numpy as np
import pytest
import tensorflow as tf

from pgdl import measure
from pgdl.submissions.catalogue import MEASURES
from pgdl.tasks.zoo.architectures import describe_layers
from pgdl.tasks.zoo.spec import Recipe
from pgdl_ingestion.worker.models import build_model
from pgdl_measures import network, sampling
from pgdl_measures.data import rows
from pgdl_measures.networks.keras import faithful, tracing
from pgdl_measures.networks.keras.backward import with_quick_gradients
from pgdl_measures.networks.keras.plain import as_plain
from tests.keras_models import as_dataset, convolutional_network, layers
from tests.support import QUICK_SETTINGS

IMAGES = np.float32(np.random.default_rng(0).uniform(size=(90, 8, 8, 3)))
LABELS = np.arange(90) % 3


def randomised(model, seed=0):
    rng = np.random.default_rng(seed)
    model.set_weights(
        [rng.normal(0, 0.3, w.shape) if w.ndim > 1 else rng.uniform(0.2, 1, w.shape) for w in model.get_weights()]
    )
    return model


def stack(*middle):
    return randomised(tf.keras.Sequential([layers.Input((8, 8, 3)), *middle, layers.Flatten(), layers.Dense(3)]))


def residual(seed=0, dropout=0.1):
    recipe = Recipe("resnet", width=4, blocks=1, batch_norm=True, dropout=dropout, head="average")
    return randomised(build_model(describe_layers(recipe, 3), [8, 8, 3]), seed)


def test_bare_ops_give_what_keras_gives():
    others = stack(
        layers.BatchNormalization(scale=False),
        layers.ZeroPadding2D(((0, 1), (2, 0))),
        layers.Conv2D(4, (3, 2), (2, 1), activation="tanh"),
        layers.BatchNormalization(center=False, epsilon=0.1),
        layers.AveragePooling2D(3, 1, "same"),
        layers.Dense(5),
        layers.BatchNormalization(),
        layers.ReLU(),
        layers.MaxPool2D(padding="same"),
    )
    for model in (residual(), others):
        for fold in (False, True):
            np.testing.assert_allclose(
                as_plain(model, fold, IMAGES.shape[1:])(IMAGES), model(IMAGES), rtol=1e-4, atol=1e-4
            )


@pytest.mark.parametrize(
    "make",
    [
        lambda: [layers.Conv2D(4, 1), layers.Conv2D(5, (3, 5), padding="same"), layers.MaxPool2D((2, 4))],
        lambda: [layers.Conv2D(4, 1), layers.Conv2D(4, 2, padding="same"), layers.MaxPool2D(3, padding="same")],
        lambda: [layers.Conv2D(4, 1), layers.Conv2D(4, 3), layers.MaxPool2D(2, 1), layers.Conv2D(4, 3, 2, "same")],
    ],
)
def test_the_quick_gradients_are_those_of_keras_even_where_a_pool_has_ties(make):
    model, inputs = stack(*make()), tf.constant(IMAGES[:6] * (np.arange(6) % 2)[:, None, None, None], tf.float32)
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(inputs)
        quick, usual = with_quick_gradients(as_plain(model, False, IMAGES.shape[1:]))(inputs), model(inputs)
    np.testing.assert_allclose(tape.gradient(quick, inputs), tape.gradient(usual, inputs), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("examples", [4, 90])
def test_a_network_that_bare_ops_would_get_wrong_runs_as_it_is(examples):
    def broadcasting():
        inputs = layers.Input((4, 4))
        summed = layers.Add()([layers.Dense(4)(inputs), layers.Dense(4)(layers.Flatten()(inputs))])
        return tf.keras.Model(inputs, layers.Dense(3)(layers.Flatten()(summed)))

    dead, model, x = broadcasting(), randomised(broadcasting()), IMAGES[:examples, :4, :4, 0]
    dead.set_weights([0 * array for array in dead.get_weights()])
    network.predict_logits(dead, x)  # under its weights the two ways agree, which must not vouch for the next model
    np.testing.assert_allclose(network.predict_logits(model, x), model(x), rtol=1e-4, atol=1e-5)
    assert measure("train_error", model, (x, model(x).numpy().argmax(1))) == 0


def test_bare_ops_are_verified_once_per_architecture(monkeypatch):
    checks, real = [], faithful._outputs
    monkeypatch.setattr(faithful, "_verdicts", {})
    monkeypatch.setattr(faithful, "_outputs", lambda *arguments: checks.append(1) or real(*arguments))
    assert all(as_plain(residual(seed), fold, (8, 8, 3)) for seed in (1, 2) for fold in (False, True)) and checks == [1]


class Standardised(layers.Conv2D):
    def convolution_op(self, inputs, kernel):
        return super().convolution_op(inputs, kernel - tf.reduce_mean(kernel))


@pytest.mark.parametrize(
    "make",
    [
        lambda: Standardised(2, 3),
        lambda: layers.Conv2D(2, 3, dilation_rate=2),
        lambda: layers.Conv2D(2, 3, dtype="mixed_bfloat16"),
        lambda: layers.ReLU(0.5),
        lambda: layers.Activation(lambda x: x**2),
        lambda: layers.BatchNormalization(axis=1),
        lambda: layers.MaxPool2D(data_format="channels_first", pool_size=1),
    ],
)
def test_a_layer_that_only_looks_common_is_left_to_keras(make):
    assert as_plain(stack(make()), True, IMAGES.shape[1:]) is None


def test_models_of_one_architecture_share_a_trace_and_nothing_else(monkeypatch):
    monkeypatch.setattr(tracing, "_traces", {})
    for model in (residual(0), residual(1, dropout=0.5), residual(0)):
        np.testing.assert_allclose(network.predict_logits(model, IMAGES), model(IMAGES), rtol=1e-4, atol=1e-4)
    assert len(tracing._traces) == 1
    for activation in ("relu", "tanh"):
        model = stack(layers.Conv2D(2, 3, activation=activation))
        np.testing.assert_allclose(network.predict_logits(model, IMAGES), model(IMAGES), atol=1e-5)


@pytest.mark.parametrize("name", [name for name, known in MEASURES.items() if known.reads_examples])
def test_a_value_is_the_same_with_next_to_no_memory(name, monkeypatch):
    model, settings = convolutional_network((8, 8, 3), 3), QUICK_SETTINGS.get(name, {})
    usual = measure(name, model, as_dataset(IMAGES, LABELS), **settings)
    monkeypatch.setattr(tracing, "_traces", {})
    monkeypatch.setattr(tracing, "_PIECE_BYTES", 100_000)
    monkeypatch.setattr(rows, "KEPT_BYTES", 0)
    monkeypatch.setattr(rows, "CHUNK_BYTES", 25 * IMAGES[0].nbytes)
    assert measure(name, model, as_dataset(IMAGES, LABELS), **settings) == pytest.approx(usual, rel=1e-4)


def test_a_full_disk_is_named(monkeypatch):
    monkeypatch.setattr(rows.tempfile, "TemporaryFile", lambda: open("/dev/full", "wb", 0))  # noqa: SIM115
    with pytest.raises(OSError, match=r"no room for 0\.0 GB .* Set TMPDIR"):
        rows.Spool(90, (8, 8, 3)).append(IMAGES)


def test_per_task_work_is_done_once_and_dies_with_its_dataset():
    work = sampling.per_task(lambda dataset, seed: np.array([seed]))
    dataset = as_dataset([[1]], [0])
    first = work(dataset, 0)
    tf.keras.backend.clear_session()
    assert work(dataset, 0) is first and work(as_dataset([[1]], [0]), 0) is not first
    kept = weakref.ref(work(dataset, 1))
    assert kept() == 1
    del dataset
    gc.collect()
    assert kept() is None
