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


def test_a_trained_models_test_accuracy_lies_in_the_range(demo):
    task, found = demo
    recorded = task.table.loc["model_13"]
    assert found.train_accuracy == pytest.approx(recorded.train_acc)
    assert found.gap == pytest.approx(pgdl.measure("gap_estimate", task.model("model_13"), task.dataset(), passes=9600))
    assert found.test_accuracy == pytest.approx(found.train_accuracy - found.gap)
    assert found.low < recorded.test_acc < found.high < found.low + 0.2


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
    labels = (images.reshape(-1, 16) @ kernel).argmax(axis=1)  # so the model is right on every image that there is
    with pytest.warns(UserWarning, match="up to 3,000 images"):
        found = pgdl.estimate_accuracy(on_pixels(kernel), (images, labels), passes=1200)
    assert found.gap > 0.1 and found.high == 1
