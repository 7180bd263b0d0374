"""gap_estimate on images, and its sample."""

import numpy as np
import pytest
import tensorflow as tf
from scipy.spatial.distance import cdist

from pgdl import estimate_accuracy, measure
from pgdl_measures.data.examples import as_examples
from pgdl_measures.measures.gap_estimate import complexity as gap_estimate
from pgdl_measures.measures.gap_estimate import image_inputs, image_readings, perturbations, sample
from pgdl_measures.measures.gap_estimate.altered_images import of_readings
from pgdl_measures.measures.gap_estimate.image_readings import Readings, share_right, strong_mean
from pgdl_measures.measures.gap_estimate.kernel_surrogate import KernelSurrogate
from pgdl_measures.networks.keras.network import KerasNetwork
from tests.keras_models import as_dataset, convolutional_network, layers, linear_network
from tests.measures.test_boundary_scaling import smooth_images
from tests.networks.numpy_network import Counting

pytestmark = pytest.mark.filterwarnings("ignore:The model's accuracy")


def on_pixels(kernel):
    return tf.keras.Sequential([layers.Flatten(), linear_network(kernel)])


def prepared(inputs, labels, passes=2400, mirror=False):
    return image_inputs.ImageInputs(as_examples(as_dataset(inputs, labels)), passes, mirror, 0, 0)


def test_near_misses_worked_out_on_paper():
    # The margins are 3, -1, 3 and -1, with a deviation of 2.
    labels, logits = np.array([0, 0, 1, 1]), np.float32([[0, -3], [0, 1], [0, 3], [0, -1]])

    def right(margins, scales):
        return np.mean(1 / (1 + np.exp(-np.divide(margins, 0.15 * np.array(scales)))))

    assert share_right(logits, labels, 0.15) == pytest.approx(right([3, -1], 2))
    spreads = np.array([10, 20, 30, 40])
    assert share_right(9 * logits, labels, 0.15, 9 * spreads) == pytest.approx(right([3, -1, 3, -1], spreads))


@pytest.mark.parametrize(
    ("shifted", "mirrored", "expected"),
    [
        (0.3, {}, 0.4),
        (0.3, {"mirrored": 0.2}, 0.4),
        (0.3, {"mirrored": 0}, 0.5),
        (0, {}, 0.5),
        (0.3, {"mirrored": 0.175 * 0.4}, 0.45),
    ],
)
def test_only_strong_perturbations_count_for_a_model_trained_with_augmentation(shifted, mirrored, expected):
    excess = {"shifted": shifted, "overlay": 0.1, "subtracted": 0.4, "recoloured": 0.5, "relit": 0.6, **mirrored}
    assert strong_mean(excess) == pytest.approx(expected)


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
    network, made = KerasNetwork(on_pixels(kernel), lambda: images.shape[1:]), prepared(images, np.arange(40) % 2, 800)
    spreads = image_readings._answers(network, made.perturbed, "noisy overlay", made.labels[made.perturbed.sources])[1]
    expected = np.linalg.norm((kernel[:, 0] - kernel[:, 1]).reshape(-1, 2) * images.std(axis=(0, 1, 2)))
    np.testing.assert_allclose(spreads, expected, rtol=1e-4)


def test_every_perturbed_image_is_new_and_keeps_its_class():
    labels = np.arange(60) % 3
    images = np.float32(np.random.default_rng(0).normal(size=(60, 12, 12, 2)) + 100 * labels[:, None, None, None])
    made = prepared(images, labels)
    assert len(made.perturbed.kinds) == 9
    for kind in made.perturbed.kinds:
        (found,) = (batch.numpy().reshape(len(batch), -1) for batch in made.perturbed.of(kind))
        assert np.abs(found - 100 * made.labels[made.perturbed.sources, None]).max() < 15
        assert np.mean(cdist(found, images.reshape(60, -1)).min(axis=1) > 1) > 0.9, kind


@pytest.mark.parametrize("perturb", [perturbations.add_faint_image, perturbations.summed, perturbations.subtracted])
def test_sums_and_differences_vary_as_much_as_the_class(perturb):
    images = np.float32(np.random.default_rng(0).normal(5, 2, size=(100, 28, 28, 1)))
    found = perturb(np.random.RandomState(0), images, np.zeros(100, int), np.full_like(images, 5))
    assert (found.mean(), found.std()) == pytest.approx((5, 2), abs=0.05)


def test_a_relit_image_has_its_partners_brightness_and_contrast():
    images = smooth_images(2) * np.float32([1, 5]).reshape(2, 1, 1, 1)
    found, shifted = (
        f(np.random.RandomState(0), images, np.zeros(2, int), None)
        for f in (perturbations.relit, perturbations.shifted)
    )
    for statistic in (np.mean, np.std):
        np.testing.assert_allclose(statistic(found, (1, 2)), statistic(shifted[::-1], (1, 2)), atol=1e-5)


def test_a_small_sample_takes_few_classes_so_that_examples_have_partners():
    labels = np.arange(40_000) % 1000
    counts = np.bincount(labels[sample._enough_of_each(np.random.RandomState(0), labels, 640)[:640]])
    assert counts.sum() == 640 and np.count_nonzero(counts) == 20


def test_large_images_have_thumbnails_in_the_sample_and_their_classes_means_at_full_size(monkeypatch):
    monkeypatch.setattr(image_inputs, "_ROUND_BYTES", 1)
    images, labels = np.float32(np.random.default_rng(0).normal(size=(50, 64, 40, 1))), np.arange(50) % 2
    made, drawn = prepared(images, labels), sample.Sample(as_examples(as_dataset(images, labels)), 0)
    np.testing.assert_allclose(drawn.points, images[drawn.indices].reshape(50, 32, 2, 20, 2, 1).mean((2, 4)), atol=1e-6)
    np.testing.assert_array_equal(made.inputs, images[drawn.indices[:16]])
    np.testing.assert_allclose(made.perturbed._means, [images[0::2].mean(0), images[1::2].mean(0)], atol=1e-6)


def test_by_halves_the_surrogate_knows_only_an_examples_own_half():
    points, targets = np.random.default_rng(0).normal(size=(2, 30, 3))
    alone = KernelSurrogate(points[15:], points[:1]).left_out(targets[15:])
    np.testing.assert_allclose(KernelSurrogate(points, points[:1]).left_out(targets, True)[15:], alone, atol=1e-4)


@pytest.mark.parametrize(
    ("sparsity", "surrogate_gap", "likeness", "expected"),
    [
        (0.001, 0.6, 1, (0.09, 0.09)),
        (0.001, 0.04, 1, (0.04, 0.04)),
        (np.sqrt(0.004 * 0.045), 0.6, 1, (0.195, 0.195)),
        (0.1, 0.6, 1, (0.3, 0.3)),
        (0.5, 0.6, 0.9, (0.6, 0.6)),
        (0.5, 0.6, 0.7, (0.45, 0.6)),
        (0.5, 0.6, 0.5, (0.3, 0.6)),
    ],
)
def test_which_reading_counts(sparsity, surrogate_gap, likeness, expected):
    found = of_readings(Readings(surrogate_gap, 0.1, 0.3, likeness, 1.0), sparsity, 1000, 0, 10)
    gap, open_end = expected
    assert (found.gap, found.most) == pytest.approx((gap, max(2 * gap - found.least, open_end)))


def test_the_range_worked_out_on_paper():
    radius = 0.02 + 0.07 * 0.14 + 0.2 * 0.05 / 3 + 1.35 * 0.01
    found = of_readings(Readings(0.6, 0.1, 0.14, 1, 1), 0.1, 1600, 0, 10)
    assert found[:3] == pytest.approx((0.14, 0.14 - radius, 0.14 + radius))


@pytest.mark.parametrize(
    ("recalled", "wrong_share", "expected"),
    [
        ((0, 0), 0.2, 0.18),  # no model gets more than 0.82 of such labels right
        ((0.5, 0.25), 0.2, ((0.09 + 0.1) + (0.3 + 0.05)) / 2),
        ((0.5, 0.25), 1, 0.9),
    ],
)
def test_wrong_labels_that_a_model_recalls_count_as_errors(recalled, wrong_share, expected):
    found = of_readings(Readings(0.6, 0.1, 0.3, 1, 1, *recalled), 0.001, 1000, wrong_share, 10)
    assert found.gap == pytest.approx(expected)


def test_a_pattern_that_only_the_model_sees_is_not_taken_for_random_labels():
    # The lower half repeats the upper one, or is its negative. Neither a cell's colour nor the seam shows which.
    labels, upper = np.arange(400) % 2, np.random.default_rng(0).normal(size=(400, 16, 32, 1))
    fine = upper - np.repeat(upper.reshape(400, 16, 8, 4, 1).mean(axis=3), 4, axis=2)
    fine[:, :2] = fine[:, -2:] = 0
    images = np.hstack([fine, fine * (2 * labels - 1)[:, None, None, None]])
    images += np.random.default_rng(1).normal(size=images.shape) / 4

    def model(batch):
        return np.mean(batch[:, 16:] * batch[:, :16], axis=(1, 2, 3))[:, None] * [-9, 9]

    with pytest.raises(ValueError, match="the labels look random, yet the model keeps them"):
        estimate_accuracy(model, (images, labels), passes=4000)


def clusters(count, shape=(20,), weights=(0.5, 0.5), seed=0):
    rng = np.random.default_rng(seed)
    labels = rng.choice(len(weights), count, p=weights)
    centres = np.random.default_rng(9).normal(size=(len(weights), *shape)) / np.sqrt(np.prod(shape))
    return np.float32(centres[labels] + rng.normal(size=(count, *shape))), labels


def test_few_images_that_a_model_has_only_learnt_by_heart_and_their_copies():
    (images, labels), test = (clusters(count, (14, 14, 1), [0.25] * 4, seed) for count, seed in ((60, 0), (4000, 1)))
    model = on_pixels(np.linalg.pinv(images.reshape(60, -1)) @ np.eye(4)[labels])
    gap = 1 - np.mean(model(test[0]).numpy().argmax(1) == test[1])
    once = measure("gap_estimate", model, (images, labels), passes=2400)
    copied = measure("gap_estimate", model, (np.repeat(images, 10, 0), np.repeat(labels, 10)), passes=2400)
    assert gap > 0.6 and once == pytest.approx(gap, abs=0.12) and copied == pytest.approx(once, abs=0.01)


@pytest.mark.parametrize("copies", [1, 3, 10])
def test_the_number_of_different_examples_is_found_from_a_sample(copies):
    inputs, labels = (np.repeat(array, copies, 0) for array in clusters(6000, (3,)))
    assert sample.Sample(as_examples(as_dataset(inputs, labels)), 0).training_size == pytest.approx(6000, rel=0.06)


def test_few_passes_change_neither_the_means_nor_the_mirror_nor_the_readings_weights():
    images, labels = smooth_images(600), np.arange(600) % 10
    few, many = (prepared(images, labels, passes, mirror=True) for passes in (512, 6000))
    np.testing.assert_array_equal(few.perturbed._means, many.perturbed._means)
    assert (few.sparsity, few.perturbed.kinds) == (
        many.sparsity,
        many.perturbed.kinds,
    ) and "mirrored" in few.perturbed.kinds


def test_a_part_of_a_large_training_set_only_gets_faint_images():
    network, dataset = Counting((4, 4, 1)), as_dataset(*clusters(200, (4, 4, 1)))
    gap_estimate.complexity(network, dataset, training_size=50_000)
    assert network.passes == 200 + 128 + 8192
    with pytest.raises(ValueError, match="training_size is less than the examples given"):
        gap_estimate.complexity(network, dataset, training_size=100)


def test_one_example_per_class_is_refused():
    with pytest.raises(ValueError, match="no class has two different ones"):
        measure("gap_estimate", linear_network(np.eye(3)), (np.repeat(np.eye(3), 5, 0), np.repeat(np.arange(3), 5)))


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


@pytest.mark.parametrize(
    ("shape", "round_bytes", "passes"), [((4, 4, 1), 2**28, 12_000), ((4, 4, 1), 64 * 500, 12_000), ((3,), 2**28, 2400)]
)
def test_stays_within_its_passes(monkeypatch, shape, round_bytes, passes):
    monkeypatch.setattr(image_inputs, "_ROUND_BYTES", round_bytes)
    network, dataset = (
        Counting(shape),
        as_dataset(np.random.default_rng(0).normal(size=(1200, *shape)), np.arange(1200) % 2),
    )
    gap_estimate.complexity(network, dataset, passes=passes)
    assert 0.5 * passes < network.passes <= passes
