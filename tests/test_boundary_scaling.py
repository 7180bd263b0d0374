import numpy as np
import pytest
import tensorflow as tf
from scipy import ndimage
from scipy.spatial.distance import cdist
from scipy.stats import norm

from pgdl import measure
from pgdl_measures import boundary_scaling, network
from pgdl_measures.displacement import Displacer, neighbour_distance
from pgdl_measures.symmetry import in_symmetric_class
from pgdl_measures.warping import resample
from tests.networks import as_dataset, convolutional_network, linear_network


def smooth_images(count, shape=(12, 12, 2)):
    return np.float32(ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(count, *shape)), (0, 1.5, 1.5, 0)))


def test_a_memoriser_gets_the_excess_that_theory_gives_and_a_generaliser_none():
    # In many dimensions neighbours are as far apart as any two points, so each example keeps half its offset.
    # The first coordinate is noise that the labels happen to follow: |z| for one class, -|z| for the other.
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(3000, 200))
    labels = (inputs[:, 0] > 0).astype(int)
    inputs[:, 1] += 6 * (2 * labels - 1)
    own, *others = np.abs(rng.normal(size=(4, 10**6))) - 2 * norm.pdf(0)
    expected = np.mean(2 * norm.pdf(0) + (own + sum(others)) / 2 < 0)

    def by_coordinate(index):
        return measure(
            "boundary_scaling", linear_network(np.outer(np.eye(200)[index], [-1, 1])), (inputs, labels), scales=[1.0]
        )

    assert by_coordinate(0) == pytest.approx(expected, abs=0.015) and expected > 0.05
    assert by_coordinate(1) == 0


def test_the_exponent_of_a_power_law():
    scales = np.array([0.25, 0.5, 1])
    assert boundary_scaling.exponent(scales, 0.3 * scales**1.7) == pytest.approx(1.7)
    assert boundary_scaling.exponent(scales, np.array([-0.1, 0, 0.2])) == 0


def test_the_unit_is_the_distance_to_the_nearest_other_example():
    points = np.random.default_rng(0).normal(size=(50, 5)) + 1e4
    nearest = np.sort(cdist(points, points), axis=1)[:, 1]
    assert neighbour_distance(np.concatenate([points, points])) == pytest.approx(np.median(nearest), rel=1e-3)


def test_a_warp_moves_an_image_by_the_scale_that_is_asked_for():
    images = smooth_images(300)
    moved = Displacer(images, np.arange(300) % 3, mirror=False).move(
        np.random.RandomState(1), np.arange(300), "one move", 0.5
    )
    distances = np.linalg.norm((moved.numpy() - images).reshape(300, -1), axis=1)
    assert np.median(distances) == pytest.approx(0.5 * neighbour_distance(images), rel=0.06)


def test_resampling_matches_scipy():
    image = smooth_images(1, (7, 9, 1))
    rows, columns = np.random.default_rng(0).uniform(-3, 11, (2, 1, 7, 9))
    expected = ndimage.map_coordinates(image[0, ..., 0], [rows[0], columns[0]], order=1, mode="mirror")
    np.testing.assert_allclose(resample(tf.constant(image), rows, columns)[0, ..., 0], expected, atol=1e-5)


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


@pytest.mark.parametrize(("examples", "passes"), [(20, 999), (4000, 25_600)])
def test_stays_within_its_passes(monkeypatch, examples, passes):
    rows = []

    def counting(function, *like):
        return lambda batch: rows.append(len(batch)) or network.map_batches(function, batch)

    monkeypatch.setattr(boundary_scaling, "batched", counting)
    dataset = as_dataset(smooth_images(examples, (4, 4, 1)), np.arange(examples) % 2)
    boundary_scaling.complexity(convolutional_network((4, 4, 1), 2), dataset, passes)
    assert 0.99 * passes < sum(rows) <= passes


def test_images_too_large_to_keep_are_made_anew_and_alike(monkeypatch):
    model, examples = convolutional_network((12, 12, 2), 2), (smooth_images(50), np.arange(50) % 2)
    monkeypatch.setattr(boundary_scaling, "_ROUND_BYTES", 100 * 12 * 12 * 2 * 4)
    kept = boundary_scaling.complexity(model, as_dataset(*examples), passes=1000)
    monkeypatch.setattr(boundary_scaling, "_KEPT_BYTES", 0)
    assert boundary_scaling.complexity(model, as_dataset(*examples), passes=1000) == kept != 0
