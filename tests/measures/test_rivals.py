"""The classical measures, `vpm` and `augment_margin`, against values worked out without their code."""

import colorsys
import math

import numpy as np
import pytest
import tensorflow as tf
from scipy.special import ndtri

from pgdl import measure
from pgdl_measures.measures import augment_margin, vpm
from pgdl_measures.network import predict_logits
from pgdl_measures.networks.keras.network import KerasNetwork
from tests.keras_models import convolutional_network, dense_network, layers, linear_network

pytestmark = pytest.mark.filterwarnings("ignore:The model's accuracy")

TWO_LAYERS = (([[1, -2], [3, 4]], [0, 1]), ([[1, 0], [-1, 2]], [0, 3]))
POINTS = [[1, 0], [0, 1]], [0, 1]
CLASSICAL = ("path_norm", "spectral_margin", "pac_bayes_flatness")


def stack(shape, *parts):
    """With random weights throughout, since a fresh batch norm does nothing."""
    model, rng = tf.keras.Sequential([tf.keras.Input(shape), *parts]), np.random.default_rng(0)
    for weight in model.weights:
        weight.assign(rng.uniform(0.5 if "variance" in weight.name else -1, 1.5, weight.shape))
    return model


def test_path_norm_sums_every_paths_squared_product():
    from_inputs = (1 + 9) * (1 + 0) + (4 + 16) * (1 + 4)
    from_biases = 1 * (1 + 4) + 9
    assert measure("path_norm", dense_network(*TWO_LAYERS, activation="relu"), POINTS) == from_inputs + from_biases


def test_spectral_margin():
    # The norms are 3 and 2. The margins are 6, 12, ... 66, of which the tenth percentile is 12.
    model = dense_network((np.diag([3, 1]), [0, 0]), (np.diag([2, -1]), [0, 0]))
    examples = [[size, 0] for size in range(1, 12)], [0] * 11
    assert measure("spectral_margin", model, examples) == pytest.approx(math.log(3 * 2 / 12))


def test_spectral_margin_ignores_how_scale_is_shared_between_layers():
    (first, _), (second, _) = TWO_LAYERS
    values = [
        measure("spectral_margin", dense_network((a * np.array(first), [0, 0]), (second, [0, 0])), POINTS)
        for a in (1, 50)
    ]
    assert values[0] == pytest.approx(values[1], abs=1e-5)


def test_pac_bayes_flatness_of_a_linear_network():
    # Each example has a weight of its own per class, and a margin of 1000. Noise of 1000 sigma on both weights flips a
    # tenth of them where 1 / (sigma root 2) is the normal's 90th percentile. The biases' noise is too small to matter.
    model = linear_network(np.tile([1, 0], (500, 1)))
    value = measure("pac_bayes_flatness", model, (1000 * np.eye(500), [0] * 500), examples=500)
    assert value == pytest.approx(2 * ndtri(0.9) ** 2, rel=0.08)


@pytest.mark.parametrize("name", CLASSICAL)
def test_batch_norm_counts_as_part_of_the_layer_before_it(name):
    normed = stack((3,), layers.Dense(4), layers.BatchNormalization(), layers.ReLU(), layers.Dense(2))
    kernel, bias, gamma, beta, mean, variance, *head = trained = normed.get_weights()
    scale = gamma / np.sqrt(variance + 1e-3)
    folded = dense_network((kernel * scale, (bias - mean) * scale + beta), head, activation="relu")
    inputs = np.random.default_rng(0).normal(size=(60, 3))
    examples = inputs, np.argmax(folded(inputs), 1)
    assert measure(name, normed, examples) == pytest.approx(measure(name, folded, examples), rel=1e-4)
    assert all(map(np.array_equal, normed.get_weights(), trained))


@pytest.mark.parametrize("norm", [{}, {"scale": False}, {"center": False}])
def test_folding_keeps_the_function(norm):
    model = stack(
        (6, 6, 2),
        *(layers.BatchNormalization(**norm), layers.Conv2D(3, 2, use_bias=False), layers.BatchNormalization(**norm)),
        *(layers.DepthwiseConv2D(2, depth_multiplier=2), layers.BatchNormalization(**norm)),
        *(layers.SeparableConv2D(2, 2, activation="relu"), layers.BatchNormalization(**norm)),
        *(layers.Flatten(), layers.Dense(3)),
    )
    inputs = np.float32(np.random.default_rng(0).normal(size=(4, 6, 6, 2)))
    network = KerasNetwork(model, lambda: inputs.shape[1:])
    maps = network.affine_maps()
    with network.other_weights() as logits_with:
        after = logits_with(maps, inputs)
    assert len(maps) == 6 and np.allclose(after, predict_logits(model, inputs), rtol=1e-4, atol=1e-3)


def test_label_variation_equals_the_laplacians_trace():
    rng = np.random.default_rng(0)
    features, labels = rng.normal(size=(30, 4)), rng.dirichlet(np.ones(3), 30)
    unit, links = features / np.linalg.norm(features, axis=1, keepdims=True), np.zeros((30, 30))
    for row in range(30):
        links[row, max(set(range(30)) - {row}, key=lambda other: unit[row] @ unit[other])] = 1
    assert vpm.label_variation(features, labels) == pytest.approx(np.trace(labels.T @ (np.eye(30) - links) @ labels))


def test_vpm_is_near_zero_where_neighbours_share_their_labels():
    examples = np.eye(2)[np.arange(500) % 2], np.arange(500) % 2
    faithful = dense_network((np.eye(2), [0, 0]), (np.eye(2), [0, 0]))
    blind = dense_network((np.zeros((2, 2)), [1, 1]), (np.eye(2), [0, 0]))
    # A blind model links all to all, which leaves the labels' variance: 1/2 for half of them, and 2/20 for the mixed.
    assert measure("vpm", blind, examples) == pytest.approx(500 * (0.5 + 0.1) / 2 / 2000, rel=0.1)
    assert abs(measure("vpm", faithful, examples)) < 0.002


def test_an_augmented_image_against_colorsys():
    image = np.float32(np.random.default_rng(0).uniform(size=(4, 5, 3)))

    def recoloured(pixel):
        hue, saturation, value = colorsys.rgb_to_hsv(*pixel)
        return colorsys.hsv_to_rgb((hue + 0.04) % 1, saturation * 0.7, value)

    expected = np.apply_along_axis(recoloured, 2, image[:, ::-1]) + 0.03
    expected = 0.8 * expected + 0.2 * expected.mean(axis=(0, 1))
    assert np.allclose(augment_margin.augmented(image, 1, 0.04, 0.7, 0.03, 0.8, 0, 0.9), expected, atol=1e-5)


def test_a_crop_enlarges_the_middle():
    image = np.pad(np.ones((18, 18, 1), np.float32), [(1, 1), (1, 1), (0, 0)])
    assert np.array_equal(augment_margin.augmented(image, 0, 0, 1, 0, 1, 1, 0.85), np.ones((20, 20, 1)))


def test_augment_margin():
    # On flat grey images only the brightness acts. They are near 1 and -1: margins of 2, with gradients (1, -1) / 4.
    model = stack((2, 2, 1), layers.Conv2D(2, 1), layers.GlobalAveragePooling2D())
    model.set_weights([np.reshape([1, -1], (1, 1, 1, 2)), np.zeros(2)])
    labels = np.arange(100) % 2
    images = np.ones((100, 2, 2, 1)) * (1 - 2 * labels)[:, None, None, None]
    assert measure("augment_margin", model, (images, labels)) == pytest.approx(-2 / math.sqrt(8 / 16), rel=0.01)
    with pytest.raises(ValueError, match="needs images"):
        measure("augment_margin", linear_network(np.eye(2)), POINTS)


def test_kv_margins_first_layer_is_the_input_of_the_first_pool_or_convolution_from_index_2():
    model = convolutional_network((6, 6, 3), 3)
    deeper = stack((6, 6, 3), *(layers.Conv2D(2, 1) for _ in range(9)), layers.Flatten(), layers.Dense(3))
    examples = np.random.default_rng(0).normal(size=(30, 6, 6, 3)), np.arange(30) % 3
    first = measure("kv_margin", deeper, examples, first_layer=True)
    assert first == measure("kv_margin", deeper, examples, layers=(2,)) != measure("kv_margin", deeper, examples)
    with pytest.raises(ValueError, match="not both"):
        measure("kv_margin", model, examples, first_layer=True, layers=(2,))
