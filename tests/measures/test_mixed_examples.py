"""gap_estimate's label model, and where the model may know more than it does."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from pgdl import Examples, estimate_accuracy
from pgdl_measures.data.layouts import Tokens
from pgdl_measures.measures.gap_estimate.distances import between_texts, between_vectors, equal_weights
from pgdl_measures.measures.gap_estimate.kernel_regression import KernelRegression, at_full_size
from pgdl_measures.measures.gap_estimate.label_model import LabelModel


def test_the_regression_leaves_each_example_out_as_a_new_fit_would():
    points, targets = np.random.default_rng(0).normal(size=(2, 30, 3))
    distances = cdist(points, points)
    kernel = np.exp(-distances / np.sqrt(np.mean(distances**2))) + 1

    def refitted(one):
        others = np.setdiff1d(range(30), one)
        return kernel[one, others] @ np.linalg.solve(
            kernel[np.ix_(others, others)] + 0.01 * np.eye(29), targets[others]
        )

    found = KernelRegression(distances**2, 0.01).left_out(targets)
    np.testing.assert_allclose(found, [refitted(one) for one in range(30)], atol=1e-4)


def test_the_learning_curve_worked_out_on_paper():
    half, whole, full = 0.1 + 2 / np.sqrt([500, 1000, 16_000])
    assert at_full_size(whole, half, 1 / 16) == pytest.approx(full) and at_full_size(whole, half, 1) == whole
    assert at_full_size(0.1, 0.3, 0.01) == 0.05 and at_full_size(0.1, 0.09, 0.01) == 0.1


def test_units_and_the_numbers_of_categories_do_not_count_and_a_missing_cell_is_the_mean():
    rows = np.array([[0, 0, 7], [2000, 5, 7], [np.nan, 5, 7], [1000, 90, 7]])
    found = between_vectors(rows, equal_weights(rows, [1]), [1])(rows[:1])
    np.testing.assert_allclose(found, [[0, 8 + 3.2, 2 + 3.2, 2 + 3.2]])


def test_texts_are_alike_by_their_rare_words_and_padding_is_no_word():
    texts = np.float32([[1, 2, 2, 0], [2, 1, 0, 0], [1, 3, 0, 0], [1, 4, 4, 4]])
    cosines = 1 - between_texts(texts, Tokens((), 0))(texts) / 2
    np.testing.assert_allclose(cosines, [[1, 1, 0, 0], [1, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]], atol=1e-12)


@pytest.mark.parametrize("share", [0, 0.2, 0.6, 1])
def test_the_share_of_wrong_labels_shows_in_the_data(share):
    rng, classes = np.random.default_rng(0), np.arange(1000) % 5
    points = 4 * np.eye(5)[classes] + rng.normal(size=(1000, 5))
    labels = np.where(rng.random(1000) < share, rng.integers(5, size=1000), classes)
    assert LabelModel(between_vectors(points)(points), labels, 3).wrong_share == pytest.approx(share, abs=0.07)


def parity(count):
    return lambda batch: np.prod(np.sign(batch[:, :count]), axis=1)[:, None] * [-3.0, 3.0]


def test_a_model_that_has_found_the_columns_that_matter_gets_the_credit():
    inputs = np.random.default_rng(0).normal(size=(600, 40))
    assert estimate_accuracy(parity(2), (inputs, parity(2)(inputs).argmax(1))).low > 0.9


def test_a_model_that_knows_more_than_its_examples_can_teach_is_refused():
    inputs = np.random.default_rng(0).normal(size=(300, 12))
    with pytest.raises(ValueError, match=r"may be anything from 0\.\d\d to 1\.00.*Use a held-out set"):
        estimate_accuracy(parity(5), (inputs, parity(5)(inputs).argmax(1)))


def test_a_model_of_sequences_that_sees_through_delays_is_not_taken_for_a_memoriser():
    def echo(batch):
        return np.mean(batch * np.roll(batch, 5, axis=1), axis=(1, 2))[:, None] * [-3.0, 3.0]

    inputs = np.random.default_rng(0).normal(size=(300, 64, 2))
    with pytest.raises(ValueError, match="may be anything from"):
        estimate_accuracy(echo, Examples((inputs, echo(inputs).argmax(1)), kind="sequences", channels="last"))


def test_a_sample_that_is_too_small_for_its_classes_is_refused():
    rng, labels = np.random.default_rng(0), np.arange(400) % 100
    centres = rng.normal(size=(100, 32))
    data = centres[labels] + 1.3 * rng.normal(size=(400, 32)), labels
    with pytest.raises(ValueError, match="the 400 examples that it reads teach far less than the 40,000"):
        estimate_accuracy(lambda batch: -cdist(batch, centres), data, training_size=40_000)


def test_a_constant_answer_has_no_gap():
    rng, labels = np.random.default_rng(0), np.arange(400) % 2
    inputs = rng.normal(size=(400, 8)) + 0.5 * labels[:, None]
    with pytest.warns(UserWarning, match="near chance") as caught:
        assert estimate_accuracy(lambda batch: 0 * batch[:, :2] + [2, -2], (inputs, labels)).gap < 0.03
    assert caught[0].filename == __file__
