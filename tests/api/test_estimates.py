import pickle

import numpy as np
import pytest
from scipy.stats import norm

import pgdl
from pgdl.resources import DEMO_DATA, DEMO_TASK
from pgdl.studies.measuring import ModelAndData
from pgdl_measures.measures.gap_estimate.reading import around
from tests.keras_models import linear_network
from tests.measures.test_gap_estimate import on_pixels


@pytest.fixture(scope="module")
def demo():
    task = pgdl.load_task(DEMO_TASK, DEMO_DATA)
    return task, pgdl.estimate_accuracy(task.model("model_13"), task.dataset(), passes=9600)


def test_a_trained_models_test_accuracy_is_near_the_estimate_and_in_its_range(demo):
    task, found = demo
    assert found.test_accuracy == pytest.approx(task.table.test_acc["model_13"], abs=0.05)  # a quarter of its gap
    assert found.train_accuracy == pytest.approx(task.table.train_acc["model_13"])
    assert found.gap == pytest.approx(pgdl.measure("gap_estimate", task.model("model_13"), task.dataset(), passes=9600))
    assert found.method == "altered images"
    assert found.low < task.table.test_acc["model_13"] < found.high < found.low + 0.2


def test_the_estimate_starts_from_a_training_accuracy_below_one():
    # The model tells dark images from bright ones. A fifth of the labels are wrong, as they would be in a test set.
    bright = np.arange(200) % 2
    images = np.random.default_rng(0).normal(size=(200, 4, 4, 1)) + (10 * bright - 5)[:, None, None, None]
    examples, model = (images, bright ^ (np.arange(200) < 40)), on_pixels(np.ones((16, 1)) * [-1, 1])
    found = pgdl.estimate_accuracy(model, examples, passes=2400)
    gap = pgdl.measure("gap_estimate", model, examples, passes=2400)
    assert gap and found[:3] == pytest.approx((0.8, gap, 0.8 - gap)) and found.low < 0.8 < found.high


@pytest.mark.parametrize(
    ("train", "gap", "expected"),
    [
        (0.9, 0.2, (0.9, 0.2, 0.7, 0.66, 0.74)),
        (0.99, -0.03, (0.99, 0, 0.99, 0.95, 1)),
        (0.3, 0.32, (0.3, 0.3, 0, 0, 0.02)),
    ],
)
def test_the_range_worked_out_on_paper(monkeypatch, train, gap, expected):
    monkeypatch.setattr(ModelAndData, "result", lambda *_: around(gap, 0.04, "paper"))
    monkeypatch.setattr(ModelAndData, "value", lambda *_: 1 - train)
    found = pickle.loads(pickle.dumps(pgdl.estimate_accuracy(None, None)))
    assert found == pytest.approx(expected) and repr(found).endswith(", method='paper')")


def test_pytorch_gives_the_same(demo):
    pytest.importorskip("torch", reason="needs PyTorch: make setup TORCH=1")
    task, expected = demo
    found = pgdl.estimate_accuracy(task.model("model_13", "torch"), task.dataset("torch"), passes=9600)
    assert found == pytest.approx(expected, abs=1e-3)


def test_no_accuracy_exceeds_one():
    labels = np.arange(100) % 2
    inputs = np.random.default_rng(0).normal(size=(100, 2)) + 100 * np.eye(2)[labels]
    found = pgdl.estimate_accuracy(linear_network(np.eye(2)), (inputs, labels), passes=600)
    assert found.high == found.train_accuracy == 1 and found.test_accuracy == pytest.approx(1, abs=0.01)


def test_on_a_large_training_set_a_model_without_a_gap_gets_a_narrow_range_around_none():
    rng = np.random.default_rng(0)
    bright = rng.integers(2, size=6000)
    images = rng.normal(size=(6000, 4, 4, 1)) + (0.6 * bright - 0.3)[:, None, None, None]
    found = pgdl.estimate_accuracy(on_pixels(np.ones((16, 1)) * [-1, 1]), (images, bright), passes=8000)
    assert found.low < norm.cdf(1.2) < found.high < found.low + 0.06 and abs(found.gap) < 0.01
