"""The paper's measure, against a literal NumPy version and known dimensions."""

import gc
import sys
import weakref

import keras as keras3
import numpy as np
import pytest
import tensorflow as tf
import tf_keras as keras2
from scipy.spatial.distance import pdist

from pgdl import measure
from pgdl.submissions.catalogue import sample_modules
from tests.keras_models import as_dataset, convolutional_network, layers, linear_network
from tests.measures.test_shared_traces import Standardised, randomised
from tests.measures.test_shared_traces import stack as stack_of
from tests.models.forms import INPUTS, SHAPE, residual

fractal, correlation, predictions, training_data = map(
    sample_modules().get, ("complexity", "correlation", "predictions", "training_data")
)


def literal_measure(model, inputs, labels, batches, batch_size=128, **settings):
    chosen, partners, shares = fractal.draw_mixup(len(inputs), batches, batch_size, settings.get("mixup_alpha", 1), 0)
    points, metric = np.float64(np.float32(inputs)).reshape(len(inputs), -1), settings.get("distance", "euclidean")

    def distances(batch):
        return pdist(batch, metric.replace("manhattan", "cityblock"))

    def radii_of(batches):
        pooled = np.concatenate([distances(batch) for batch in batches])
        ends = np.quantile(pooled[pooled > 0], [0.01, settings.get("high_quantile", 0.3)])
        return (np.linspace if settings.get("spacing") == "linear" else np.geomspace)(*ends, 10)

    per_batch = settings.get("radii_per") == "batch"
    all_radii = [radii_of([batch]) for batch in points[chosen]] if per_batch else [radii_of(points[chosen])] * batches

    def d2(batches, batch_labels):
        slopes = []
        for batch, y, radii in zip(batches, batch_labels, all_radii, strict=True):
            apart = distances(batch)[pdist(y[:, None]) > 0]
            counts = np.array([np.sum(apart <= r * (1 + 1e-12)) for r in radii])
            if np.count_nonzero(counts) >= settings.get("min_radii", 2):
                slopes.append(np.polyfit(np.log(radii[counts > 0]), np.log(counts[counts > 0]), 1)[0])
        return np.mean(slopes)

    mixed = shares[..., None] * points[chosen] + (1 - shares[..., None]) * points[partners]
    predicted = [np.argmax(model(np.float32(batch).reshape(-1, *inputs.shape[1:])), 1) for batch in mixed]
    return abs(1 - d2(mixed, predicted) / d2(points[chosen], labels[chosen]))


def vectors(count=500, classes=3, offset=0.0):
    rng = np.random.default_rng(0)
    kernel = rng.normal(size=(6, classes))
    return (
        linear_network(kernel - kernel.mean(0)),
        offset + rng.normal(size=(count, 6)),
        rng.integers(classes, size=count),
    )


def images():
    rng = np.random.default_rng(0)
    return convolutional_network((6, 6, 3), 4), rng.normal(size=(300, 6, 6, 3)), rng.integers(4, size=300)


def duplicates():
    model, inputs, labels = vectors()
    return model, inputs[np.arange(500) % 25], labels


@pytest.mark.parametrize(
    ("case", "settings"),
    [
        (images, {}),
        (vectors, {}),
        (duplicates, {}),
        (lambda: vectors(count=40), {}),
        (lambda: vectors(classes=102), {}),
        (lambda: vectors(offset=1e5), {}),
        (vectors, {"batch_size": 16}),
        (vectors, {"batch_size": 16, "min_radii": 9}),
        (vectors, {"spacing": "linear", "radii_per": "batch", "high_quantile": 0.5}),
        (vectors, {"distance": "manhattan", "mixup_alpha": 0.3, "batch_size": 32}),
    ],
)
def test_matches_the_literal_version(case, settings):
    model, inputs, labels = case()
    value = fractal.complexity(model, as_dataset(inputs, labels), batches=8, **settings)
    assert value == pytest.approx(literal_measure(model, inputs, labels, 8, **settings), abs=1e-6)


def sierpinski(rng, count):
    corners = np.array([[0, 0], [1, 0], [0.5, np.sqrt(0.75)]])
    return sum(corners[rng.integers(3, size=count)] / 2**depth for depth in range(1, 30))


@pytest.mark.parametrize(
    ("draw", "known"),
    [
        (lambda rng, count: rng.uniform(size=(count, 1)) * [1, 2, 3], 1),
        (lambda rng, count: rng.uniform(size=(count, 2)) @ [[0.6, 0.8, 0], [0, 0, 1]], 2),
        (sierpinski, np.log(3) / np.log(2)),
    ],
    ids=["line", "plane", "sierpinski"],
)
def test_recovers_known_dimensions(draw, known):
    rng = np.random.default_rng(0)
    distances = tf.stack([correlation.pair_distances(draw(rng, 256)) for _ in range(20)])
    radii = correlation.choose_radii(distances, 0.002, 0.05, 10, "log", "dataset")  # small, to keep clear of the edges
    counts = correlation.pair_counts(correlation.close_pairs(distances, radii), rng.integers(10, size=(20, 256)))
    assert float(correlation.dimension(counts, radii)) == pytest.approx(known, abs=0.1)


def test_distances_are_exact_far_from_the_origin():
    points = np.float32(1e6 + np.random.default_rng(0).normal(size=(50, 100)))
    np.testing.assert_allclose(correlation.pair_distances(points), pdist(np.float64(points)), rtol=1e-12)


def test_a_model_that_predicts_one_class_has_no_boundary():
    _, inputs, labels = vectors()
    assert fractal.complexity(linear_network(np.zeros((6, 3))), as_dataset(inputs, labels), batches=3) == 1


@pytest.mark.parametrize(
    ("scale", "label_scale", "settings", "words"),
    [
        (1, 0, {}, "too few close pairs"),
        (0, 1, {}, "all sampled inputs are equal"),
        (1, 1, {"high_quantile": 30}, "quantiles need"),
        (1, 1, {"batch_size": 1}, "two or more"),
        (1, 1, {"precision": "int8"}, "precision must be"),
    ],
)
def test_says_why_it_is_undefined(scale, label_scale, settings, words):
    model, inputs, labels = vectors()
    with pytest.raises(ValueError, match=words):
        fractal.complexity(model, as_dataset(scale * inputs, label_scale * labels), batches=2, **settings)


def test_batches_come_from_the_whole_training_set():
    chosen, partners, _ = fractal.draw_mixup(50_000, 100, 128, 1, 0)
    assert min(chosen.max(), partners.max()) > 49_900 and all(len(set(batch)) == 128 for batch in chosen)


def test_a_tasks_models_share_its_work_which_dies_with_the_dataset(monkeypatch):
    (model, inputs, labels), prepared = vectors(), []
    dataset, real = as_dataset(inputs, labels), fractal.prepare
    monkeypatch.setattr(fractal, "prepare", lambda *arguments: prepared.append(1) or real(*arguments))
    first = fractal.complexity(model, dataset, batches=2)
    tf.keras.backend.clear_session()
    assert fractal.complexity(vectors(classes=4)[0], dataset, batches=2) != first and len(prepared) == 1
    assert fractal.complexity(model, dataset, batches=2, seed=1) != first and len(prepared) == 2
    kept = weakref.ref(dataset)
    del dataset
    gc.collect()
    assert kept() is None


def test_for_a_later_model_only_the_result_comes_back_to_the_host(monkeypatch):
    model, inputs, labels = images()
    dataset, tensor, fetched = as_dataset(inputs, labels), type(tf.constant(0)), []
    fractal.complexity(model, dataset, batches=3)
    later = convolutional_network((6, 6, 3), 4, seed=1)
    monkeypatch.setattr(tensor, "_numpy", lambda self, real=tensor._numpy: fetched.append(self) or real(self))
    value = fractal.complexity(later, dataset, batches=3)
    assert [own.shape.rank for own in list(fetched)] == [0] and float(fetched[0]) == value


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_examples_that_do_not_fit_go_to_disk_and_give_the_same_value(monkeypatch, precision):
    (model, inputs, labels), files = images(), []
    usual = fractal.complexity(model, as_dataset(inputs, labels), batches=3)
    monkeypatch.setattr(predictions, "hardware_has", lambda precision: True)
    monkeypatch.setattr(predictions, "_MOST_NUMBERS", 100 * inputs[0].size)
    monkeypatch.setattr(training_data, "KEPT_BYTES", 0)
    monkeypatch.setattr(training_data, "_CHUNK_BYTES", 4 * 25 * inputs[0].size)
    monkeypatch.setattr(
        training_data, "_on_disk", lambda *given, real=training_data._on_disk: files.append(1) or real(*given)
    )
    assert fractal.complexity(model, as_dataset(inputs, labels), batches=3, precision=precision) == usual and files


def test_a_full_disk_is_named(monkeypatch):
    model, inputs, labels = vectors()
    monkeypatch.setattr(training_data, "KEPT_BYTES", 0)
    monkeypatch.setattr(training_data.tempfile, "TemporaryFile", lambda: open("/dev/full", "wb", 0))  # noqa: SIM115
    with pytest.raises(OSError, match=r"no room for the examples .* Set TMPDIR"):
        fractal.complexity(model, as_dataset(inputs, labels), batches=2)


@pytest.mark.parametrize(("scale", "classes", "last"), [(1, 1, None), (1, 1, "sigmoid"), (1000, 3, "sigmoid")])
def test_a_single_output_is_two_classes_and_a_saturated_sigmoid_hides_no_label(scale, classes, last):
    model, inputs, _ = vectors(classes=3)
    kernel = scale * model.get_weights()[0][:, :classes]
    ending = tf.keras.Sequential([linear_network(kernel), layers.Activation(last)])
    expected = (inputs @ kernel).argmax(1) if classes > 1 else inputs @ kernel[:, 0] > 0
    np.testing.assert_array_equal(predictions.predict_labels(ending, tf.constant(np.float32(inputs))), expected)


@pytest.mark.parametrize(("keras", "mask_zero"), [(keras2, True), (keras3, False)])
def test_a_model_of_tokens_has_its_embeddings_mixed_as_in_pgdl_measure(keras, mask_zero):
    keras.utils.set_random_seed(0)
    L, rng = keras.layers, np.random.default_rng(0)
    model = keras.Sequential(
        [keras.Input((5,)), L.Embedding(9, 4, mask_zero=mask_zero), L.GlobalAvgPool1D(), L.Dense(3)]
    )
    ids = rng.integers(1, 9, size=(90, 5)) * (np.arange(5) < rng.integers(2, 6, size=(90, 1)))
    dataset = as_dataset(ids, np.argmax(model(ids), 1))
    assert fractal.complexity(model, dataset, batches=2) == pytest.approx(measure("fractal", model, dataset, batches=2))


def test_ids_that_are_computed_from_the_inputs_are_refused():
    model = tf.keras.Sequential([layers.Rescaling(2), layers.Embedding(9, 4), layers.Flatten(), layers.Dense(3)])
    model.build((None, 5))
    with pytest.raises(ValueError, match="not the ids of just one Embedding"):
        fractal.complexity(model, as_dataset(np.arange(450).reshape(90, 5) % 4, np.arange(90) % 3), batches=2)


def test_stacks_of_one_architecture_share_a_trace_that_keeps_none_of_them_alive(monkeypatch):
    def stack(seed, rate=0.1, activation="relu"):
        parts = layers.Conv2D(4, 3, 2, use_bias=False), layers.BatchNormalization(), layers.Activation(activation)
        more = layers.Dense(5), layers.BatchNormalization(epsilon=seed + 0.1), layers.Dropout(rate), layers.AvgPool2D()
        return randomised(
            tf.keras.Sequential([layers.Input(SHAPE), *parts, *more, layers.Flatten(), layers.Dense(3)]), seed
        )

    monkeypatch.setattr(predictions, "_traces", {})
    first = None
    for arguments, traces in [((0,), 1), ((1, 0.5), 1), ((0, 0.1, lambda x: x), 2), ((0, 0.1, lambda x: -x), 3)]:
        model = stack(*arguments)
        found, first = (
            predictions._traced_logits(model, SHAPE)(tf.constant(INPUTS)),
            first or weakref.ref(model.weights[0]),
        )
        np.testing.assert_allclose(found, model(INPUTS), rtol=1e-4, atol=1e-5)
        assert len(predictions._traces) == traces
    tf.keras.backend.clear_session()
    gc.collect()
    assert first() is None


@pytest.mark.parametrize(
    "make",
    [
        lambda: [Standardised(2, 3)],
        lambda: [layers.Conv2D(2, 3, dilation_rate=2)],
        lambda: [layers.Conv2D(2, 3, dtype="mixed_bfloat16")],
        lambda: [layers.Conv2D(2, 3, activation="relu"), layers.BatchNormalization()],
        lambda: [layers.Conv2D(6, 3), layers.BatchNormalization(axis=1)],
        lambda: [layers.BatchNormalization()],
        lambda: [layers.Lambda(tf.abs)],
    ],
)
def test_what_only_looks_like_a_common_stack_runs_by_its_own_code(make):
    assert sample_modules()["stacks"].as_stack(stack_of(*make())) is None


def test_half_precision_redoes_near_ties(monkeypatch):
    monkeypatch.setattr(predictions, "hardware_has", lambda precision: True)
    model = convolutional_network((6, 6, 3), 10)
    inputs = tf.constant(np.random.default_rng(0).normal(size=(4000, 6, 6, 3)), tf.float32)
    exact = np.argmax(model(inputs), 1)
    assert np.any(np.argmax(predictions.half_precision_logits(model, inputs, "bfloat16"), 1) != exact)
    np.testing.assert_array_equal(predictions.predict_labels(model, inputs, "bfloat16"), exact)
    assert model.layers[0].compute_dtype == "float32"


@pytest.mark.parametrize(("keras", "form"), [(keras2, "plus"), (keras3, "stacked"), (keras3, "softmax activation")])
def test_half_precision_follows_the_graph(keras, form):
    rough = predictions.half_precision_logits(residual(keras, form), INPUTS, "bfloat16")
    exact = residual(keras2)(INPUTS)
    assert 0 < np.abs(rough - exact).max() < 0.2 * np.abs(exact).max()


def test_pgdl_measure_has_the_entrys_settings_and_leaves_a_users_modules_alone(monkeypatch):
    (model, inputs, _), halves = vectors(), []
    labels, settings = np.argmax(model(inputs), 1), {"batches": 2, "spacing": "linear", "precision": "bfloat16"}
    real = predictions.half_precision_logits
    monkeypatch.setattr(predictions, "hardware_has", lambda precision: True)
    monkeypatch.setattr(predictions, "half_precision_logits", lambda *given: halves.append(1) or real(*given))
    expected = fractal.complexity(model, as_dataset(inputs, labels), **settings)
    assert measure("fractal", model, (inputs, labels), **settings) == expected and len(halves) == 2
    with pytest.warns(UserWarning, match="This kind of model has no bfloat16"):
        assert measure("fractal", lambda batch: model(batch), (inputs, labels), **settings) == pytest.approx(expected)

    monkeypatch.setitem(sys.modules, "correlation", np)
    assert sample_modules.__wrapped__()["correlation"].dimension and sys.modules["correlation"] is np
    assert "training_data" not in sys.modules
