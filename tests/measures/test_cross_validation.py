"""gap_estimate on estimators that can be fitted again, and on those that only seem so."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

from pgdl import estimate_accuracy
from pgdl_measures.networks import function
from tests.measures.test_gap_estimate import clusters

TRAIN, TEST = clusters(300), clusters(3000, seed=1)


class Counted(LinearDiscriminantAnalysis):
    sizes = []  # noqa: RUF012

    def fit(self, inputs, labels):
        self.sizes.append(len(labels))
        return super().fit(inputs, labels)


@pytest.mark.parametrize(("count", "sizes"), [(500, [400] * 5), (15_000, [12_000] * 2), (30_000, [24_000])])
def test_the_more_examples_the_fewer_fits(count, sizes):
    data = clusters(count, (3,))
    model = Counted().fit(*data)
    Counted.sizes.clear()
    assert estimate_accuracy(model, data).method == "cross-validation" and Counted.sizes == sizes


def test_the_model_and_the_random_numbers_are_left_alone_and_the_value_repeats():
    model = RandomForestClassifier(5, warm_start=True).fit(*TRAIN)
    before, state = pickle.dumps(model), np.random.get_state()[1].copy()
    first = estimate_accuracy(model, TRAIN)
    assert pickle.dumps(model) == before and np.array_equal(np.random.get_state()[1], state)
    np.random.rand()
    assert estimate_accuracy(model.predict_proba, TRAIN) == first and first.method == "cross-validation"


def tree():
    return DecisionTreeClassifier(random_state=0).fit(*TRAIN)


@pytest.mark.parametrize(
    "make",
    [
        lambda: FrozenEstimator(tree()),
        lambda: CalibratedClassifierCV(FrozenEstimator(tree())).fit(*TRAIN),
        lambda: make_pipeline(FunctionTransformer(tree().predict_proba), LogisticRegression()).fit(*TRAIN),
        lambda: tree().set_params(max_depth=1),
        lambda: tree().set_params(max_depth=-1),
    ],
    ids=["frozen", "calibrated", "in a step", "changed since", "no longer fits"],
)
def test_a_clone_that_knows_the_examples_or_is_unlike_the_model_is_not_used(make):
    found = estimate_accuracy(make(), TRAIN)
    assert found.method == "mixed examples" and found.low < tree().score(*TEST) < found.high


def test_a_category_that_a_clone_has_never_seen_does_not_stop_the_estimate():
    table = pd.DataFrame(np.where(TRAIN[0][:, :8] > 0, "high", "low")).add_prefix("c")
    table.iloc[0, 0] = "rare"
    model = make_pipeline(OneHotEncoder(), LogisticRegression()).fit(table, TRAIN[1])
    assert estimate_accuracy(model, (table, TRAIN[1])).method == "mixed examples"


def test_a_part_of_the_training_set_or_too_large_a_one_is_not_refitted(monkeypatch):
    assert estimate_accuracy(tree(), TRAIN, training_size=300).method == "cross-validation"
    assert estimate_accuracy(tree(), TRAIN, training_size=900).method == "mixed examples"
    monkeypatch.setattr(function, "_MOST_REFITTED_BYTES", 1000)
    assert estimate_accuracy(tree(), TRAIN).method == "mixed examples"


@pytest.mark.parametrize("refit", [True, False])
def test_copies_are_held_out_together(refit):
    copied = tuple(np.repeat(array, 4, axis=0) for array in TRAIN)
    model = KNeighborsClassifier(1).fit(*copied)
    found = estimate_accuracy(model, copied, refit=refit)
    assert found.low < model.score(*TEST) < found.high < 0.85


@pytest.mark.parametrize("refit", [True, False])
def test_rows_that_are_equal_by_chance_all_count(refit):
    rng = np.random.default_rng(0)
    bits = rng.integers(2, size=(600, 3)).astype(float)
    labels = np.int64(rng.random(600) < 0.1 + 0.8 * (bits.sum(axis=1) % 2))
    found = estimate_accuracy(DecisionTreeClassifier().fit(bits, labels), (bits, labels), refit=refit)
    assert found.low < 0.9 < found.high < found.low + 0.1
