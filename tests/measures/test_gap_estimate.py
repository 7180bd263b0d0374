import numpy as np
import pytest
import tensorflow as tf
from scipy.spatial.distance import cdist

from pgdl import measure
from pgdl_measures import disguises, gap_estimate, stand_ins
from pgdl_measures.examples import as_examples
from pgdl_measures.gap_estimate import Answers, combine, excess_error
from tests.measures.test_boundary_scaling import smooth_images
from tests.networks import as_dataset, convolutional_network, layers, linear_network
from tests.seam.numpy_network import Counting

pytestmark = pytest.mark.filterwarnings("ignore:The model's accuracy")


def on_pixels(kernel):
    return tf.keras.Sequential([layers.Flatten(), linear_network(kernel)])


def test_the_excess_error_worked_out_on_paper():
    # Recentring takes 5 from the second logit. The margins are then 3, -1, 3 and -1, with a deviation of 2.
    labels, training = np.array([0, 0, 1, 1]), np.float32([[0, -4], [0, 2], [0, 1], [0, 1]])
    logits = np.float32([[0, 2], [0, 6], [0, 8], [0, 4]])

    def right(margins, scales):
        return np.mean(1 / (1 + np.exp(-np.divide(margins, 0.15 * np.array(scales)))))

    assert excess_error(Answers(labels, logits, training, None)) == pytest.approx(3 / 4 - right([3, -1], 2))
    spreads = np.array([10, 20, 30, 40])
    expected = 3 / 4 - right([3, -1, 3, -1], spreads)
    assert excess_error(Answers(labels, 9 * logits, 9 * training, 9 * spreads)) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("shifted", "mirrored", "expected"),
    [
        (0.3, {}, 0.38),
        (0.3, {"mirrored": 0.2}, 0.38),
        (0.3, {"mirrored": 0}, 0.5),
        (0, {}, 0.5),
        (0.3, {"mirrored": 0.175 * 0.38}, 0.44),
    ],
)
def test_only_strong_disguises_count_for_a_model_trained_with_augmentation(shifted, mirrored, expected):
    excess = {"shifted": shifted, "overlay": 0.1, "subtracted": 0.4, "recoloured": 0.5, "relit": 0.6, **mirrored}
    assert combine(excess) == pytest.approx(expected)


def test_a_model_that_can_only_remember_has_its_whole_gap_and_one_that_understands_has_none():
    images, labels = np.random.default_rng(0).normal(size=(300, 30, 30, 1)), np.arange(300) % 4
    remembering = on_pixels(np.linalg.pinv(images.reshape(300, -1)) @ np.eye(4)[labels])
    assert measure("gap_estimate", remembering, (images, labels), passes=7200) == pytest.approx(3 / 4, abs=0.04)
    by_brightness = on_pixels(np.ones((900, 1)) * [-1, 1])
    two = labels % 2
    bright = images + (2 * two - 1)[:, None, None, None]
    assert measure("gap_estimate", by_brightness, (bright, two), passes=7200) == pytest.approx(0, abs=0.001)


def test_a_spread_is_what_noise_as_large_as_each_channel_does_to_the_margin():
    images, kernel = smooth_images(40) * np.float32([1, 10]), np.random.default_rng(0).normal(size=(288, 2))
    found = gap_estimate.answers(on_pixels(kernel), as_dataset(images, np.arange(40) % 2), 600, True, 0)
    expected = np.linalg.norm((kernel[:, 0] - kernel[:, 1]).reshape(-1, 2) * images.std(axis=(0, 1, 2)))
    np.testing.assert_allclose(found["noisy overlay"].spreads, expected, rtol=1e-4)


@pytest.mark.parametrize("shape", [(12, 12, 2), (30,), (12, 3)])
def test_every_stand_in_is_new_and_keeps_its_class(shape):
    labels = np.arange(60) % 3
    levels = np.float32(100 * labels).reshape(-1, *[1] * len(shape))
    examples = np.float32(np.random.default_rng(0).normal(size=(60, *shape))) + levels
    made = stand_ins.StandIns(as_examples(as_dataset(examples, labels)), 2160, False, 0)
    assert len(made.kinds) == (8 if len(shape) == 3 else 2)
    for kind in made.kinds:
        (found,) = (batch.numpy().reshape(len(batch), -1) for batch in made.of(kind))
        assert np.abs(found - 100 * made.labels[made.sources, None]).max() < 15
        assert np.mean(cdist(found, examples.reshape(60, -1)).min(axis=1) > 1) > 0.9, kind


@pytest.mark.parametrize("disguise", [disguises.summed, disguises.subtracted])
def test_sums_and_differences_vary_as_much_as_the_class(disguise):
    images = np.float32(np.random.default_rng(0).normal(5, 2, size=(500, 6, 6, 1)))
    found = disguise(np.random.RandomState(0), images, np.zeros(500, int))
    assert (found.mean(), found.std()) == pytest.approx((5, 2), abs=0.05)


def test_a_relit_image_has_its_partners_brightness_and_contrast():
    images = smooth_images(2) * np.float32([1, 5]).reshape(2, 1, 1, 1)
    found = disguises.relit(np.random.RandomState(0), images, np.zeros(2, int))
    shifted = disguises.shift(np.random.RandomState(0), images)
    for statistic in (np.mean, np.std):
        np.testing.assert_allclose(statistic(found, (1, 2)), statistic(shifted[::-1], (1, 2)), atol=1e-5)


def test_neighbours_are_the_nearest_whatever_the_units():
    points = np.random.default_rng(0).normal(size=(700, 5))
    expected = np.sort(cdist(points, points, "seuclidean").argsort()[:, 1:17])
    np.testing.assert_array_equal(disguises.neighbours(points * [1, 10, 100, 1000, 0.1] + 7), expected)


def test_a_small_sample_takes_few_classes_so_that_examples_have_partners():
    labels = np.arange(20_000) % 1000
    counts = np.bincount(labels[stand_ins._choose(np.random.RandomState(0), labels, 400)])
    assert counts.sum() == 400 and np.count_nonzero(counts) == 50


def test_the_value_range_does_not_matter():
    images, labels, model = smooth_images(200), np.arange(200) % 4, convolutional_network((12, 12, 2), 4)
    rescaled = tf.keras.Sequential([layers.Rescaling(1 / 255, -2), model])
    value = measure("gap_estimate", model, (images, labels), passes=3000)
    assert value and measure("gap_estimate", rescaled, (255 * (images + 2), labels), passes=3000) == pytest.approx(
        value, abs=1e-3
    )


def test_a_dead_network_has_no_gap():
    examples = smooth_images(40), np.arange(40) % 2
    assert measure("gap_estimate", on_pixels(np.zeros((288, 2))), examples, passes=960) == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize(("shape", "round_bytes"), [((4, 4, 1), 2**28), ((4, 4, 1), 64 * 500), ((3,), 2**28)])
def test_stays_within_its_passes(monkeypatch, shape, round_bytes):
    monkeypatch.setattr(stand_ins, "_ROUND_BYTES", round_bytes)
    network, dataset = (
        Counting(shape),
        as_dataset(np.random.default_rng(0).normal(size=(1200, *shape)), np.arange(1200) % 2),
    )
    gap_estimate.complexity(network, dataset, passes=12_000)
    assert 9000 < network.passes <= 12_000


@pytest.mark.parametrize(
    ("excess", "images", "expected"),
    [(0.2, 3000, 0), (0.2, 4000, 0.03), (0.2, 5000, 0.06), (0.2, 10**6, 0.06), (0.04, 5000, 0.02), (-0.01, 5000, 0)],
)
def test_the_allowance_comes_with_many_images_and_takes_at_most_half(excess, images, expected):
    assert gap_estimate.allowance(excess, 1.0, images) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("shape", "count", "expected"),
    [((4, 4, 1), 3000, 0.2), ((4, 4, 1), 4000, 0.17), ((4, 4, 1), 5000, 0.14), ((16,), 5000, 0.2)],
)
def test_only_many_images_raise_the_estimated_accuracy(monkeypatch, shape, count, expected):
    examples, kernel = np.float32(np.random.default_rng(0).normal(size=(count, *shape))), np.eye(16)[:, :2]
    model, dataset = on_pixels(kernel), as_dataset(examples, (examples.reshape(-1, 16) @ kernel).argmax(axis=1))
    kinds = gap_estimate.answers(model, dataset, 1200, True, 0)
    # Sure of every answer, right on all training examples, and wrong on a fifth of each disguise.
    labels = np.arange(10) % 2
    known = Answers(labels, np.eye(2)[labels ^ (np.arange(10) < 2)], np.eye(2)[labels], None)
    monkeypatch.setattr(gap_estimate, "answers", lambda *_: dict.fromkeys(kinds, known))
    assert gap_estimate.complexity(model, dataset, passes=1200) == pytest.approx(expected, abs=1e-3)
