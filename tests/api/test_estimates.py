import numpy as np
import pytest

import pgdl
from pgdl.resources import DEMO_DATA, DEMO_TASK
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
    with pytest.warns(UserWarning, match="measured on images only") as caught:
        found = pgdl.estimate_accuracy(linear_network(np.eye(2)), (inputs, labels), passes=600)
    assert caught[0].filename == __file__
    assert found.high == found.train_accuracy == 1 and found.test_accuracy == pytest.approx(1, abs=0.01)
