"""Each rival against a value worked out without its code, and on awkward data."""

import functools
import itertools
import math

import numpy as np
import pytest
import tensorflow as tf

from benchmarks.plain_measures import jacobian_like_the_kit
from pgdl import measure
from pgdl.submissions.catalogue import MEASURES
from pgdl_ingestion.worker.models import build_model
from pgdl_measures.data.examples import as_examples
from pgdl_measures.measures import augmentation, kv_margin
from tests.keras_models import as_dataset, convolutional_network, dense_network, layers, linear_network
from tests.support import QUICK_SETTINGS

RNG = np.random.default_rng(0)
NOTHING = as_dataset([[0, 0]], [0])
TWO_LAYERS = (([[1, 2], [3, 4]], [0, 1]), ([[1, 0, 0], [0, 0, 2]], [0, 0, 3]))


def test_weight_norm():
    assert measure("weight_norm", dense_network(*TWO_LAYERS), NOTHING) == 30 + 1 + 5 + 9


def test_distance_from_init():
    model = dense_network(*TWO_LAYERS)
    with pytest.raises(ValueError, match="needs the initial weights"):
        measure("distance_from_init", model, NOTHING)
    model.initial_weights = [weights - 2 for weights in model.get_weights()]
    assert measure("distance_from_init", model, NOTHING) == 4 * 15


def test_vc_dimension():
    assert measure("vc_dimension", dense_network(*TWO_LAYERS), NOTHING) == pytest.approx(2 + 4 * math.log(45_056) * 10)


def test_train_error():
    assert measure("train_error", linear_network(np.eye(2)), ([[1, 0], [0, 1], [2, 1], [1, 2]], [0, 1, 1, 1])) == 0.25


def test_jacobian_of_a_linear_network():
    (first, _), (second, _) = TWO_LAYERS
    expected = (np.mean((np.array(first) @ second) ** 2) + np.mean(np.square(second))) / 2
    assert measure("jacobian", dense_network(*TWO_LAYERS), NOTHING) == pytest.approx(expected)


def test_jacobian_equals_the_kits_way_with_a_short_last_batch():
    model = build_model(
        [
            {"layer_name": "Conv2D", "filters": 3, "kernel_size": 3, "activation": "tanh"},
            {"layer_name": "BatchNormalization"},
            {"layer_name": "Dropout", "rate": 0.5},
            {"layer_name": "MaxPool2D"},
            {"layer_name": "Flatten"},
            {"layer_name": "Dense", "units": 4},
        ],
        [6, 6, 2],
    )
    dataset = as_dataset(RNG.normal(size=(35, 6, 6, 2)) * np.linspace(0, 5, 35)[:, None, None, None], [0] * 35)
    assert measure("jacobian", model, dataset) == pytest.approx(jacobian_like_the_kit(model, dataset), rel=1e-5)


def test_dbi_mixup():
    # Class 0 is {0, 2, 4} and class 1 is {9, 11}: spreads 4/3 and 1, centres 8 apart. The boundary is at 2.5,
    # so of class 0's midpoints (1, 2, 3) one is wrong, and class 1's only one is right.
    model = dense_network(([[1]], [0]), ([[-1, 1, 0]], [2.5, -2.5, -99]))
    examples = [[0], [2], [4], [9], [11], [20]], [0, 0, 0, 1, 1, 2]
    spread_and_distance = [(4 / 3 + 1) / 8, (4 / 3 + 1) / 8, 1 / 10]  # class 2 is alone, and has no midpoints
    value = measure("dbi_mixup", model, examples, per_class=2, mixup_batches=1)
    assert value == pytest.approx(np.mean(spread_and_distance) * (1 / 3 + 0) / 2)


def test_mixup_margin():
    # The midpoints are (1, 0) and (0, 3), twice each. h doubles them; the margins are 2 and 6, with gradients (1, -1).
    model = dense_network((2 * np.eye(2), [0, 0]), (np.eye(2), [0, 0]))
    value = measure("mixup_margin", model, ([[0, 0], [2, 0], [0, 2], [0, 4]], [0, 0, 1, 1]))
    assert value == pytest.approx(-(4 / math.sqrt(2)) / math.sqrt((1 + 9) / 2), rel=1e-5)


def test_kv_margin():
    # Each class has two points, so its halves are single points: 2 apart, and 4. The margins are 1, 3, 2 and 6.
    model = dense_network((np.eye(2), [0, 0]), (np.eye(2), [0, 0]))
    value = measure("kv_margin", model, ([[1, 0], [3, 0], [0, 2], [0, 6]], [0, 0, 1, 1]))
    assert value == pytest.approx(-(2.5 / math.sqrt(2)) / 3, rel=1e-5)


def test_k_variance_finds_the_best_matching():
    points = RNG.normal(size=(11, 3))
    costs = (
        np.linalg.norm(points[:5] - points[list(order)], axis=1).mean()
        for order in itertools.permutations(range(5, 10))
    )
    assert kv_margin.k_variance(points) == pytest.approx(min(costs))


def test_augmentation():
    # Class 1's logit is the left half's mean minus the right half's; the image is 1 on the left and 0 on the right.
    image = np.repeat([[1.0] * 4 + [0.0] * 4], 8, 0)[None, ..., None]
    kernel = np.stack([np.zeros(64), (2 * image.ravel() - 1) / 32], 1)
    model = tf.keras.Sequential([layers.Flatten(), layers.Dense(2, weights=[kernel, np.array([0.1, 0])])])
    model.build((None, 8, 8, 1))
    dataset = as_dataset(image, [1])
    erased = np.asarray(augmentation._views(as_examples(dataset), 12_864, 0)[-1])
    logit = erased[0, :, :4].mean() - 0.1
    erase = abs(1 / (1 + math.exp(-0.9)) - 1 / (1 + math.exp(-logit))) if logit > 0 else 2
    # Both flips and the edge image change the class. Saturation, so small a crop and brightness do nothing.
    assert measure("augmentation", model, dataset) == pytest.approx(6 + 12 + 3 + erase, abs=1e-5)


def test_augmentation_says_that_it_needs_images():
    with pytest.raises(ValueError, match="needs images"):
        measure("augmentation", linear_network(np.eye(2)), NOTHING)


shared_network = functools.cache(convolutional_network)


@pytest.mark.parametrize("name", MEASURES)
@pytest.mark.parametrize(("shape", "classes"), [((8, 8, 1), 102), ((7, 10, 4), 2)])
def test_many_classes_rare_classes_and_odd_channels(name, shape, classes):
    rng = np.random.default_rng(0)
    labels = np.append(rng.integers(max(classes - 2, 1), size=200), classes - 1)  # the last class has one example
    inputs, model = rng.uniform(size=(201, *shape)), shared_network(shape, classes)
    first, again = (measure(name, model, (inputs, labels), **QUICK_SETTINGS.get(name, {})) for _ in range(2))
    assert math.isfinite(first) and first == again


@pytest.mark.parametrize("name", ["jacobian", "mixup_margin", "kv_margin", "boundary_scaling"])
def test_a_functional_model_gives_what_the_sequential_one_gives(name):
    sequential, examples = convolutional_network((6, 6, 3), 3), (RNG.normal(size=(30, 6, 6, 3)), np.arange(30) % 3)
    hidden = inputs = tf.keras.Input((6, 6, 3))
    for layer in sequential.layers:
        hidden = type(layer).from_config(layer.get_config())(hidden)
    functional = tf.keras.Model(inputs, hidden)
    functional.set_weights(sequential.get_weights())
    assert measure(name, functional, examples) == pytest.approx(measure(name, sequential, examples), rel=1e-5)
