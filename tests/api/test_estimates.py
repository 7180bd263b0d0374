import numpy as np
import pytest

import pgdl
from pgdl.resources import DEMO_DATA, DEMO_TASK
from tests.measures.test_gap_estimate import on_pixels
from tests.networks import linear_network


@pytest.fixture(scope="module")
def demo():
    task = pgdl.load_task(DEMO_TASK, DEMO_DATA)
    return task, pgdl.estimate_accuracy(task.model("model_13"), task.dataset(), passes=9600)


def test_a_trained_models_test_accuracy_is_near_the_estimate_and_in_its_range(demo):
    task, found = demo
    assert found.test_accuracy == pytest.approx(task.table.test_acc["model_13"], abs=0.05)  # a quarter of its gap
    assert found.train_accuracy == pytest.approx(task.table.train_acc["model_13"])
    assert found.gap == pytest.approx(pgdl.measure("gap_estimate", task.model("model_13"), task.dataset(), passes=9600))
    assert found.low < task.table.test_acc["model_13"] < found.high < found.low + 0.2


def test_the_estimate_starts_from_a_training_accuracy_below_one():
    # The model tells dark images from bright ones. A fifth of the labels are wrong, as they would be in a test set.
    bright = np.arange(200) % 2
    images = np.random.default_rng(0).normal(size=(200, 4, 4, 1)) + (10 * bright - 5)[:, None, None, None]
    examples, model = (images, bright ^ (np.arange(200) < 40)), on_pixels(np.ones((16, 1)) * [-1, 1])
    found = pgdl.estimate_accuracy(model, examples, passes=2400)
    gap = pgdl.measure("gap_estimate", model, examples, passes=2400)
    assert gap and found == pytest.approx((0.8, gap, 0.8 - gap, 0.8 - gap - 0.059, 0.8 - gap + 0.061))


@pytest.mark.filterwarnings("ignore:The usual range")
@pytest.mark.parametrize(
    ("measured", "expected"),
    [
        ((0.9, 0.2, 3000), (0.9, 0.2, 0.7, 0.641, 0.761)),
        ((0.9, 0.2, 3001), (0.9, 0.2, 0.7, 0.641, 0.9)),
        ((0.9, 0.2, 0), (0.9, 0.2, 0.7, 0.641, 0.9)),
        ((0.9, 0.01, 3001), (0.9, 0.01, 0.89, 0.831, 0.951)),
        ((0.99, -0.03, 100), (0.99, -0.01, 1, 0.961, 1)),
        ((0.3, 0.32, 100), (0.3, 0.3, 0, 0, 0.041)),
    ],
)
def test_the_range_worked_out_on_paper(monkeypatch, measured, expected):
    monkeypatch.setattr("pgdl.api.estimates._accuracy_and_gap", lambda *_: (*measured, []))
    assert pgdl.estimate_accuracy(None, None) == pytest.approx(expected)


def test_pytorch_gives_the_same(demo):
    pytest.importorskip("torch", reason="needs PyTorch: make setup TORCH=1")
    task, expected = demo
    found = pgdl.estimate_accuracy(task.model("model_13", "torch"), task.dataset("torch"), passes=9600)
    assert found == pytest.approx(expected, abs=1e-3)


def test_vectors_get_a_warning_and_no_accuracy_exceeds_one():
    labels = np.arange(100) % 2
    inputs = np.random.default_rng(0).normal(size=(100, 2)) + 100 * np.eye(2)[labels]
    with pytest.warns(UserWarning, match="other inputs are barely tested") as caught:
        found = pgdl.estimate_accuracy(linear_network(np.eye(2)), (inputs, labels), passes=600)
    assert caught[0].filename == __file__
    assert found.high == found.train_accuracy == 1 and found.test_accuracy == pytest.approx(1, abs=0.01)


def test_on_a_large_training_set_the_range_allows_for_no_gap_at_all():
    images, kernel = np.random.default_rng(0).normal(size=(3001, 4, 4, 1)), np.eye(16)[:, :2]
    labels = (images.reshape(-1, 16) @ kernel).argmax(axis=1) ^ (np.arange(3001) < 300)  # wrong on a tenth, anywhere
    with pytest.warns(UserWarning, match="up to 3,000 images"):
        found = pgdl.estimate_accuracy(on_pixels(kernel), (images, labels), passes=1200)
    assert found.low < 0.9 < found.high == found.train_accuracy == pytest.approx(2701 / 3001)
