import numpy as np
import pytest
import tensorflow as tf
from scipy import ndimage
from scipy.stats import norm

from pgdl import measure
from pgdl_measures.data import perturbations, rows
from pgdl_measures.data.symmetry import in_symmetric_class
from pgdl_measures.measures.boundary_scaling import complexity as boundary_scaling
from pgdl_measures.measures.boundary_scaling import probes
from pgdl_measures.networks.base import MOMENTS
from pgdl_measures.networks.keras.network import KerasNetwork
from tests.keras_models import as_dataset, convolutional_network, dense_network, linear_network
from tests.networks.numpy_network import Counting


def smooth_images(count, shape=(12, 12, 2)):
    return np.float32(ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(count, *shape)), (0, 1.5, 1.5, 0)))


@pytest.mark.parametrize("scale", [0.01, 0.7, 1.4])
def test_two_gaussian_classes_get_the_excess_that_theory_gives(scale):
    # The classes lie at -1 and 1 with variance 1. Their midpoints have variance 1/2 in a class, and 3/2 in all.
    labels = np.arange(3200) % 2
    inputs = (norm.ppf((np.arange(3200) // 2 + 0.5) / 1600) + 2 * labels - 1)[:, None]
    expected = norm.cdf(-1 / np.sqrt(1 / 2 + 3 / 2 * scale**2)) - norm.cdf(-1)
    value = measure("boundary_scaling", linear_network([[-3, 3]]), (inputs, labels), scales=scale)
    assert value == pytest.approx(expected, abs=0.006)


def test_the_spread_is_what_real_noise_in_every_layer_does_to_the_margin():
    rng = np.random.default_rng(0)
    first, second = rng.normal(size=(4, 6)), rng.normal(size=(6, 2))
    inputs = rng.normal(size=(10, 4)) * [1, 2, 3, 4]
    hidden = np.tanh(inputs @ first)

    def shaken(values, like):
        return values + 1e-4 * like.std(axis=0) * rng.normal(size=(20_000, *like.shape))

    logits = shaken(np.tanh(shaken(inputs, inputs) @ first), hidden) @ second
    model = dense_network((first, np.zeros(6)), (second, np.zeros(2)), activation="tanh")
    batch, expected = (np.float32(inputs), np.arange(10) % 2), (logits[..., 0] - logits[..., 1]).std(axis=0) / 1e-4
    (found,) = KerasNetwork(model, lambda: (4,)).gradient_statistics(*batch, [0, 1], 10, MOMENTS)
    np.testing.assert_allclose(boundary_scaling.spreads_in(found), expected, rtol=0.02)


def test_rescaling_a_networks_units_changes_nothing():
    rng = np.random.default_rng(0)
    first, second, factors = rng.normal(size=(4, 6)), rng.normal(size=(6, 3)), 10.0 ** np.arange(-3, 3)
    examples = rng.normal(size=(90, 4)), np.arange(90) % 3
    plain, rescaled = (
        measure("boundary_scaling", dense_network((a, [0] * 6), (b, [0] * 3), activation="relu"), examples, passes=999)
        for a, b in [(first, second), (first * factors, 7 * second / factors[:, None])]
    )
    assert plain and rescaled == pytest.approx(plain, abs=1e-6)


def test_a_dead_network_gets_a_number():
    examples = np.random.default_rng(0).normal(size=(20, 3)), np.arange(20) % 2
    assert measure("boundary_scaling", linear_network(np.zeros((3, 2))), examples) == pytest.approx(0, abs=1e-2)


@pytest.mark.parametrize(("mirror_excess", "expected"), [(-0.01, 0.5), (0, 0.5), (0.04, 0.4), (0.15, 0.3)])
def test_overlays_weigh_more_where_mirror_images_are_new_to_the_model(mirror_excess, expected):
    assert boundary_scaling.combine(np.array([[0.2], [0.6]]), mirror_excess) == pytest.approx([expected])


def test_mirror_images_are_new_to_a_model_that_memorises_and_not_to_one_that_saw_both():
    images, labels = np.random.default_rng(0).normal(size=(200, 30, 30, 1)), np.arange(200) % 2

    def mirror_excess(seen):
        kernel = np.linalg.pinv(seen.reshape(len(seen), -1)) @ np.resize(np.eye(2), (len(seen), 2))
        model = tf.keras.Sequential([tf.keras.layers.Flatten(), linear_network(kernel)])
        return boundary_scaling.excess_errors(model, as_dataset(images, labels), 6400, [1], True, 0)[1]

    assert mirror_excess(images) == pytest.approx(0.5, abs=0.1)
    assert mirror_excess(np.concatenate([images, images[:, :, ::-1]])) == 0


def test_the_exponent_of_a_power_law():
    scales = np.array([0.25, 0.5, 1])
    assert boundary_scaling.exponent(scales, 0.3 * scales**1.7) == pytest.approx(1.7)
    assert boundary_scaling.exponent(scales, np.array([-0.1, 0, 0.2])) == 0


@pytest.mark.parametrize("blend", [perturbations.overlay, perturbations.patchwork])
def test_a_blend_is_new_and_made_of_one_class(blend):
    labels = np.arange(60) % 3
    images = smooth_images(60) + np.float32(10 * labels)[:, None, None, None]
    made = blend(np.random.RandomState(0), images, labels)
    assert np.abs(made - 10 * labels[:, None, None, None]).max() < 2
    assert np.abs(made[:, None] - images).max(axis=(2, 3, 4)).min() > 0.05


@pytest.mark.parametrize(("shape", "steps"), [((5, 7, 2), (1, 1)), ((96, 64, 1), (3, 2))])
def test_a_shift_takes_one_step_in_any_of_eight_directions(shape, steps):
    image = smooth_images(1, shape)[0]
    moves = [(down * steps[0], right * steps[1], 0) for down in (-1, 0, 1) for right in (-1, 0, 1) if down or right]
    shifted = perturbations.shift(np.random.RandomState(0), np.array([image] * 80))
    expected = {ndimage.shift(image, move, order=0, mode="mirror").tobytes() for move in moves}
    assert {result.tobytes() for result in shifted} == expected


def test_matching_histograms_keeps_the_order_and_a_flat_background():
    image, palette = np.float32([[[0, 5], [0, 4], [9, 3], [2, 2]], [[40, 1], [10, 2], [30, 3], [20, 4]]])[:, None, None]
    matched = perturbations.match_histograms(image, palette)
    np.testing.assert_array_equal(matched[0, 0], [[10, 4], [10, 3], [40, 2], [30, 1]])


def test_a_patchwork_made_in_chunks_is_the_same(monkeypatch):
    images, labels = smooth_images(50), np.arange(50) % 3
    whole = perturbations.patchwork(np.random.RandomState(0), images, labels)
    monkeypatch.setattr(perturbations, "_VALUES_AT_ONCE", 7 * 12 * 12 * 2)
    np.testing.assert_allclose(perturbations.patchwork(np.random.RandomState(0), images, labels), whole, atol=1e-5)


def test_only_classes_that_look_the_same_in_a_mirror_are_mirrored():
    # Strokes of either polarity on clutter, as in street numbers: a bar, a slash, and slashes of both slants.
    rng, labels = np.random.default_rng(0), np.arange(450) % 3
    bar, slash = np.zeros((12, 12)), np.eye(12)
    bar[:, 5:7] = 1
    strokes = np.array([[bar, slash, slash[:, :: rng.choice([-1, 1])]][label] for label in labels])
    images = smooth_images(450) + 0.3 * (rng.choice([-1, 1], (450, 1, 1)) * strokes)[..., None]
    np.testing.assert_array_equal(in_symmetric_class(images, labels), labels != 1)


def test_the_value_range_does_not_matter():
    images, labels = smooth_images(200), np.arange(200) % 4
    model = convolutional_network((12, 12, 2), 4)
    rescaled = tf.keras.Sequential([tf.keras.layers.Rescaling(1 / 255, -2), model])
    value = measure("boundary_scaling", model, (images, labels), passes=3000)
    assert value and measure("boundary_scaling", rescaled, (255 * (images + 2), labels), passes=3000) == pytest.approx(
        value, abs=1e-3
    )


@pytest.mark.parametrize(("examples", "passes", "least"), [(20, 512, 400), (4000, 25_600, 25_216)])
def test_stays_within_its_passes(examples, passes, least):
    network = Counting((4, 4, 1))
    boundary_scaling.complexity(
        network, as_dataset(smooth_images(examples, (4, 4, 1)), np.arange(examples) % 2), passes
    )
    assert least < network.passes <= passes


def test_images_too_large_to_keep_are_made_anew_and_alike(monkeypatch):
    model, examples = convolutional_network((12, 12, 2), 2), (smooth_images(50), np.arange(50) % 2)
    monkeypatch.setattr(probes, "_ROUND_BYTES", 100 * 12 * 12 * 2 * 4)
    kept = boundary_scaling.complexity(model, as_dataset(*examples), passes=1000)
    monkeypatch.setattr(rows, "KEPT_BYTES", 0)
    assert boundary_scaling.complexity(model, as_dataset(*examples), passes=1000) == kept != 0
