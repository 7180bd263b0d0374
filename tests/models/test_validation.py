"""What `pgdl.measure` takes as training data, and what it refuses."""

import gc
import warnings
import weakref

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from scipy import sparse

from pgdl import Examples, measure
from pgdl_measures.data.readers import scanning
from tests.keras_models import as_dataset, layers, linear_network

X = np.float32(np.random.default_rng(0).normal(size=(300, 3)))
Y = X.argmax(1)
HOT, MODEL = np.eye(3)[Y], linear_network(np.eye(3))
slices = tf.data.Dataset.from_tensor_slices


@pytest.mark.parametrize(
    "data",
    [
        lambda: (X.tolist(), Y[:, None]),
        lambda: (np.float64(X), np.float32(Y)),
        lambda: (X, 0.9 * HOT + 0.1 / 3),
        lambda: slices((X, HOT)),
        lambda: slices((X, Y[:, None])),
        lambda: slices((X, Y)).batch(3),
        lambda: slices((X, HOT.astype(bool), np.ones(300))).batch(1),
        lambda: slices({"image": X, "label": Y}).batch(7),
        lambda: (pd.DataFrame(X, index=np.arange(300)[::-1]), pd.Series(Y, index=np.arange(300)[::-1])),
        lambda: pd.DataFrame(X).assign(labels=Y),
        lambda: Examples(pd.DataFrame(X).assign(species=Y), label="species"),
        lambda: (sparse.coo_matrix(X), Y),
        lambda: list(zip(X, Y, strict=True)),
        lambda: [{"x": x, "label": y} for x, y in zip(X.tolist(), Y, strict=True)],
        lambda: zip(X, HOT, strict=True),
    ],
)
def test_every_form_of_the_data_gives_one_value(data):
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        assert measure("mixup_margin", MODEL, data()) == measure("mixup_margin", MODEL, (X, Y))


def test_a_dataset_that_reshuffles_keeps_its_pairs_and_gives_one_value():
    first, second = (measure("mixup_margin", MODEL, as_dataset(X, Y).shuffle(300).batch(32)) for _ in range(2))
    assert first == second == pytest.approx(measure("mixup_margin", MODEL, (X, Y)), rel=0.1)


def test_a_dataset_without_end_serves_where_the_first_examples_are_enough():
    assert measure("jacobian", MODEL, as_dataset(X, Y).repeat()) == pytest.approx(1 / 3)


def test_the_work_on_a_dataset_is_done_once_and_goes_with_it(monkeypatch):
    dataset = as_dataset(X, Y)
    assert measure("train_error", MODEL, dataset) == 0
    monkeypatch.setattr(scanning.UserTrainingSet, "chunks", None)
    assert measure("train_error", linear_network(2 * np.eye(3)), dataset) == 0
    kept = weakref.ref(dataset)
    del dataset
    gc.collect()
    assert kept() is None and not scanning._latest


@pytest.mark.parametrize("form", ["tf.data", "arrays"])
def test_data_that_has_changed_gives_the_new_value(form):
    inputs, signature = X.copy(), (tf.TensorSpec([3]), tf.TensorSpec([], tf.int64))
    data = inputs, Y
    if form == "tf.data":
        data = tf.data.Dataset.from_generator(lambda: zip(inputs, Y, strict=True), output_signature=signature)
    assert measure("train_error", MODEL, data) == 0
    inputs[-30:] *= -1
    assert measure("train_error", MODEL, data) == pytest.approx(0.1)


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (lambda: (X, Y + 1), "labels run from 1 to 3, and the model's classes from 0 to 2"),
        (lambda: slices((X, Y - 1)).batch(7), "labels run from -1"),
        (lambda: (X, np.eye(4)[Y]), "one-hot over 4 classes"),
        (lambda: (X, X > 0), "not one-hot"),
        (lambda: (X, Y / 2), "not whole numbers"),
        (lambda: (X, Y.astype(str)), "not numbers"),
        (lambda: (X, Y[1:]), "300 inputs and 299 labels"),
        (lambda: slices((np.where(X[-1, 0] == X, np.nan, X), Y)), "NaN"),
        (lambda: (X[:, :2], Y), r"shape \(2,\), and the model takes \(3,\)"),
        (lambda: slices((X[:, None], Y)), "the model takes"),
        (lambda: as_dataset(X, Y).repeat(), "without end"),
        (lambda: as_dataset(X, Y).take(0), "empty"),
        (lambda: slices(X), "pairs of input and label"),
        (lambda: slices({"image": X, "target": Y}), r"have image, target, and no label. .*Examples\(data, label="),
        (lambda: {"a": X, "b": X, "label": Y}, "only one input"),
        (lambda: pd.DataFrame({"colour": ["red"] * 300, "label": Y}), "hold text"),
        (lambda: [(X[0], 0), (X[1], 1), (X[2], 1), (X[3, :2], 1)], "examples of one shape"),
        (lambda: X, "is a ndarray"),
    ],
)
def test_refusals(data, words):
    with pytest.raises(ValueError, match=words):
        measure("train_error", MODEL, data())


def test_an_accuracy_near_chance_is_warned_of():
    with pytest.warns(UserWarning, match="near chance. Is the preprocessing missing") as caught:
        measure("train_error", MODEL, (X + np.array([100, 0, 0]), Y))
    assert caught[0].filename == __file__


@pytest.mark.filterwarnings("ignore:The model's accuracy")
@pytest.mark.parametrize(
    "first",
    [
        lambda x: layers.Lambda(lambda x: tf.one_hot(tf.cast(x, tf.int32), 5))(x),
        lambda x: layers.Concatenate()([layers.Embedding(5, 2)(x[:, 0]), x[:, 1:]]),
    ],
    ids=["one-hot", "one column of ids"],
)
def test_whole_numbers_behind_a_float_input_are_not_blended(first):
    inputs, data = tf.keras.Input((3,)), (np.abs(X).round(), Y)
    model = tf.keras.Model(inputs, layers.Dense(3)(layers.Flatten()(first(inputs))))
    assert measure("train_error", model, data) == np.mean(np.argmax(model(data[0]), 1) != Y)
    with pytest.raises(ValueError, match="takes whole numbers"):
        measure("fractal", model, data)
