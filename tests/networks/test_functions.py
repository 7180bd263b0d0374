"""scikit-learn's classifiers, plain functions, and what `pgdl.measure` takes as its first argument."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import pgdl
from pgdl_measures.networks import validation

pytestmark = pytest.mark.filterwarnings("error")

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(np.float32(RNG.normal(size=(200, 3))), columns=["a", "b", "c"])
SPECIES = pd.Series(["oak", "ash", "elm"])[(FRAME + RNG.normal(0, 0.5, FRAME.shape)).to_numpy().argmax(1)]
X, IS_OAK = FRAME.to_numpy(), (SPECIES == "oak").to_numpy()


@pytest.mark.parametrize("labels", [SPECIES, IS_OAK, 5 + 2 * IS_OAK], ids=["names", "truth", "other numbers"])
@pytest.mark.parametrize(
    "model", [make_pipeline(StandardScaler(), LogisticRegression()), SVC(), RandomForestClassifier(5, max_depth=3)]
)
def test_a_classifier_has_its_own_training_error_whatever_its_labels(model, labels):
    model.fit(FRAME, labels)
    expected = pytest.approx(1 - model.score(FRAME, labels))
    assert pgdl.measure("train_error", model, (FRAME, labels)) == expected
    assert pgdl.measure("train_error", model, FRAME[["c", "a", "b"]].assign(label=np.asarray(labels))) == expected


def test_one_output_is_a_logit_or_a_probability():
    data = np.random.default_rng(1).normal(size=(200, 40)), IS_OAK  # which leave a gap
    model = LogisticRegression().fit(*data)
    forms = [
        model,
        model.predict_proba,
        lambda x: model.decision_function(x),
        lambda x: expit(model.decision_function(x)),
    ]
    first, *others = (pgdl.measure("gap_estimate", form, data, passes=900, refit=False) for form in forms)
    assert first and others == pytest.approx([first] * 3, abs=1e-4)


def test_whole_numbers_reach_a_function_as_they_are_until_they_are_declared_as_vectors():
    counts, table = RNG.integers(5, size=(90, 3)), np.eye(5)[:, :3]
    assert pgdl.measure("train_error", lambda ids: table[ids[:, 0] % 3], (counts, counts[:, 0] % 3)) == 0
    with pytest.raises(ValueError, match='kind="vectors"'):
        pgdl.measure("fractal", lambda x: 2.0 * x, (counts, counts.argmax(1)))
    declared = pgdl.Examples((counts, counts.argmax(1)), kind="vectors")
    assert pgdl.measure("fractal", lambda x: 2 * x, declared, batches=2) > 0


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (LogisticRegression(), "not a fitted classifier"),
        (LinearRegression().fit(X, IS_OAK), "not a fitted classifier"),
        (LogisticRegression().fit(X, SPECIES), "the label True is not among the model's classes"),
        (FixedThresholdClassifier(LogisticRegression(), threshold=0.9).fit(X, IS_OAK), "does not predict the class"),
        (lambda x: x.argmax(1), "returns classes"),
        (lambda x: x[:1], "not one number per class"),
        ("model.pt", "the model is a str"),
    ],
)
def test_refusals(model, words):
    with pytest.raises(ValueError, match=words):
        pgdl.measure("train_error", model, (X[IS_OAK], IS_OAK[IS_OAK]))


def test_a_list_gives_a_dict_and_opens_the_model_once(monkeypatch):
    model, data, opened = LogisticRegression().fit(X, SPECIES), (X, SPECIES), []
    alone = [pgdl.measure("fractal", model, data, batches=n, seed=1) for n in (2, 3)]

    def mine(given_model, given_data, scale=1):
        return scale * (given_model is model and given_data is data)

    monkeypatch.setattr(
        validation, "open_both", lambda *given, real=validation.open_both: opened.append(1) or real(*given)
    )
    found = pgdl.measure(["fractal", "fractal:batches=3", mine], model, data, batches=2, seed=1, scale=7)
    assert found == {"fractal": alone[0], "fractal:batches=3": alone[1], "mine": 7} and len(opened) == 1
    assert pgdl.measure(mine, model, data) == 1
    with pytest.raises(ValueError, match="None of the measures has a setting 'batchs'"):
        pgdl.measure(["fractal", mine], model, data, batchs=2)


def test_outputs_that_overflow_on_one_example_in_many_are_not_taken_for_a_class():
    inputs = np.linspace(0, 1, 5000)[:, None]
    with pytest.raises(ValueError, match="NaN or infinite"):
        pgdl.measure("train_error", lambda x: np.where(x == 1, np.nan, 9 * x - 4.5), (inputs, inputs > 0.5))
