"""Models that have memorised or underfitted, whose true test accuracy must lie in a narrow range."""

import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import pgdl
from tests.measures.test_gap_estimate import clusters

DIGITS, LABELS = load_digits(return_X_y=True)
TRAIN, TEST = (DIGITS[::2], LABELS[::2]), (DIGITS[1::2], LABELS[1::2])


def assert_holds(found, truth, width, method):
    assert found.low <= truth <= found.high <= found.low + width
    assert found.method == method and found.gap >= 0


def redrawn(labels, share, seed=0):
    rng = np.random.default_rng(seed)
    return np.where(rng.random(len(labels)) < share, rng.integers(labels.max() + 1, size=len(labels)), labels)


@pytest.mark.parametrize(
    "model",
    [DecisionTreeClassifier(random_state=0), DecisionTreeClassifier(max_depth=5, random_state=0), SVC(C=10, gamma=1)],
    ids=["tree", "shallow tree", "memorising SVM"],
)
def test_estimators_on_the_digits(model):
    assert_holds(pgdl.estimate_accuracy(model.fit(*TRAIN), TRAIN), model.score(*TEST), 0.15, "cross-validation")


def test_a_memorising_svm_as_a_bare_function():
    model = SVC(C=10, gamma=1).fit(*TRAIN)
    found = pgdl.estimate_accuracy(lambda batch: model.decision_function(batch), TRAIN, passes=2048)
    assert_holds(found, model.score(*TEST), 0.35, "mixed examples")


@pytest.mark.parametrize("share", [0.3, 1])
def test_nearest_neighbours_on_wrong_labels(share):
    train, test = (TRAIN[0], redrawn(TRAIN[1], share)), (TEST[0], redrawn(TEST[1], share, 1))
    model = KNeighborsClassifier(1).fit(*train)
    assert_holds(pgdl.estimate_accuracy(model, train, refit=False), model.score(*test), 0.2, "mixed examples")


@pytest.mark.parametrize("weights", [(0.5, 0.5), (0.85, 0.1, 0.05)])
def test_a_forests_gap_is_found_from_its_answers_alone(weights):
    train, test = clusters(1000, weights=weights), clusters(5000, weights=weights, seed=1)
    forest = RandomForestClassifier(50, random_state=0).fit(*train)
    gap = forest.score(*train) - forest.score(*test)
    assert gap > 0.1 and pgdl.measure("gap_estimate", forest, train, refit=False) == pytest.approx(gap, abs=0.04)


def test_models_that_all_fit_one_table_are_ranked_whatever_their_order():
    models = [SVC(C=100, gamma=gamma).fit(*TRAIN) for gamma in (0.001, 0.008, 0.012, 0.03)]
    assert {model.score(*TRAIN) for model in models} == {1}
    there, back = (
        [pgdl.measure("gap_estimate", model, TRAIN, refit=False, passes=2048) for model in order]
        for order in (models, models[::-1])
    )
    assert there == back[::-1] and list(np.argsort(there)) == list(np.argsort([-own.score(*TEST) for own in models]))
