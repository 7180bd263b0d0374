"""The paper's measure, against a literal NumPy version and known dimensions."""

import gc
import weakref

import numpy as np
import pytest
import tensorflow as tf
from scipy.spatial.distance import pdist

from pgdl.submissions.catalogue import measure_module
from pgdl_measures import correlation, precision, sampling
from tests.keras_models import as_dataset, convolutional_network, linear_network

fractal = measure_module("fractal")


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


def test_half_precision_redoes_near_ties(monkeypatch):
    monkeypatch.setattr(precision, "hardware_has", lambda dtype: True)
    model, inputs = (
        convolutional_network((6, 6, 3), 10),
        np.float32(np.random.default_rng(0).normal(size=(4000, 6, 6, 3))),
    )
    exact = np.argmax(model(inputs), 1)
    assert np.any(np.argmax(precision.half_precision_logits(model, inputs, "bfloat16"), 1) != exact)
    np.testing.assert_array_equal(precision.predict_labels(model, tf.constant(inputs), "bfloat16"), exact)
    assert model.layers[0].compute_dtype == "float32"
