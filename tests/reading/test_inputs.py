"""The model gets the user's examples: all their fields, in their own types, and from anywhere in the set."""

import copy
import gc
import tracemalloc
import weakref

import keras as keras3
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
import tf_keras as keras2
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC

from pgdl import Examples, estimate_accuracy, measure
from pgdl_measures import margins
from pgdl_measures.data.examples import as_examples
from pgdl_measures.data.readers.scanning import scan
from pgdl_measures.data.readers.sources import open_source
from tests.keras_models import as_dataset
from tests.networks.checks import answers, close_to
from tests.networks.test_keras_models import built
from tests.reading.small import F, Net, X, Y, clusters, dense, error, library, nn, pytestmark, seeded, torch, trained  # noqa: F401

loading = torch.utils.data
BOTH_KERAS = pytest.mark.parametrize("keras", [keras2, keras3], ids=["Keras 2", "Keras 3"])


@pytest.mark.parametrize("precision", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("given", [torch.int64, torch.int32, torch.float32])
def test_token_ids_are_not_rounded_to_the_models_precision(precision, given):
    net = Net(lambda ids, words, fc: fc(words(ids.long()).mean(1)), nn.Embedding(9000, 8), nn.Linear(8, 3))
    ids = torch.randint(9000, (240, 5))
    net = trained(net, ids, Y, steps=60).to(precision)
    assert measure("train_error", net, (ids.to(given), Y)) == error(net(ids), Y) == 0


def test_float64_reaches_a_model_that_needs_it():
    times = 1.7e9 + 30 * X.double()
    net = Net(lambda x, net: net(((x - 1.7e9) / 30).float()), dense())
    names = ("train_error", "mixup_margin", "vpm", "dbi_mixup", "gap_estimate", "spectral_margin", "fractal")
    expected = answers(dense(), (X, Y), names)[0]
    assert answers(net, loading.TensorDataset(times, Y), names)[0] == close_to(expected)
    pipeline = make_pipeline(StandardScaler(), LogisticRegression()).fit(times, Y)
    assert measure("train_error", pipeline, (times.numpy(), Y)) == pytest.approx(1 - pipeline.score(times, Y))


@BOTH_KERAS
def test_float64_reaches_a_keras_model_that_needs_it(keras):
    inputs, times = keras.Input((10,), dtype="float64"), 1.7e9 + 30 * X.double().numpy()
    model = keras.Model(
        inputs, keras.layers.Dense(3)(keras.layers.Lambda(lambda x: x - 1.7e9, dtype="float64")(inputs))
    )
    assert measure("train_error", model, (times, np.argmax(model(times), 1))) == 0


def test_whole_numbers_keep_their_type_where_it_matters():
    pixels = (120 + 25 * X).clamp(0, 255).byte()
    net = Net(lambda x, net: net((x.float() - 120) / 25 if x.dtype == torch.uint8 else x), dense())
    assert measure("train_error", net, (pixels, Y)) == error(net(pixels), Y)
    hashes = torch.randint(2**40, (240, 1))
    assert measure("train_error", lambda x: np.eye(3)[x[:, 0] % 3] - 0.5, (hashes, hashes[:, 0] % 3)) == 0
    with pytest.raises(ValueError, match="beyond the limit of 2"):
        measure("train_error", lambda x: np.eye(3)[x[:, 0] % 3], (hashes + 2**60, Y))


def test_an_embedding_with_a_largest_norm_is_read_so_and_left_as_it_was():
    net, ids = (
        nn.Sequential(nn.Embedding(30, 4, max_norm=0.3), nn.Flatten(), nn.Linear(8, 3)),
        torch.randint(30, (240, 2)),
    )
    before, labels = net[0].weight.clone(), copy.deepcopy(net)(ids).argmax(1)
    assert measure("train_error", net, (ids, labels)) == 0 and torch.equal(net[0].weight, before)


@BOTH_KERAS
def test_pixels_of_one_byte_are_varied_like_floats(keras):
    L, pixels = keras.layers, (120 + 25 * clusters((6, 6, 3), 64)[0]).clamp(0, 255).byte().numpy()
    floats = built(keras, (6, 6, 3), L.Rescaling(1 / 25, -5), L.Conv2D(3, 3), L.Flatten(), L.Dense(3))
    whole, labels = keras.Sequential([keras.Input((6, 6, 3), dtype="uint8"), *floats.layers]), np.arange(64) % 3
    names = ("augmentation", "mixup_margin")
    assert measure(names, whole, (pixels, labels)) == close_to(measure(names, floats, (np.float32(pixels), labels)))


class Layout(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.places, self.fc = nn.Embedding(20, 6), nn.Embedding(5, 6), nn.Linear(6, 3)

    def forward(self, input_ids, bbox=None, attention_mask=None, prior=None):
        rows = self.words(input_ids) + (0 if bbox is None else self.places(bbox).sum(2))
        mask = torch.ones_like(input_ids) if attention_mask is None else attention_mask
        return self.fc((rows * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)) + (0 if prior is None else prior)


@pytest.mark.parametrize("lengths", [lambda n: 5, lambda n: 2 + n % 6], ids=["padded", "ragged"])
def test_every_field_beside_the_tokens_reaches_the_model(lengths):
    net = Layout()
    rows = [
        {"input_ids": torch.randint(20, (lengths(n),)), "bbox": torch.randint(5, (lengths(n), 4)), "prior": X[n, :3]}
        for n in range(120)
    ]
    logits = torch.cat([net(**{key: own[None] for key, own in row.items()}) for row in rows]).detach()
    data = [{**row, "label": logits[n].argmax(), "idx": n, "text": "words"} for n, row in enumerate(rows)]
    assert measure("train_error", net, data) == 0
    least = np.quantile(margins(logits.numpy(), logits.argmax(1).numpy()), 0.1)
    expected = torch.linalg.matrix_norm(net.fc.weight, 2).log().item() - np.log(least)
    assert measure("spectral_margin", net, data) == pytest.approx(expected, rel=1e-4)
    with pytest.raises(ValueError, match="several fields"):
        measure("gap_estimate", net, data)


def test_a_field_that_changes_no_output_stands_in_no_measures_way():
    net, tokens = Layout(), {"input_ids": torch.randint(20, (240, 5)), "labels": Y}
    more = tokens | {"idx": torch.arange(240), "prior": torch.zeros(240, 3)}
    rows = [{key: own[n] for key, own in tokens.items()} | {f"spans {n % 2}": [[1], [2, 3]]} for n in range(240)]
    loader = loading.DataLoader(rows, collate_fn=lambda own: {key: own[0][key][None] for key in tokens} | {"count": 1})
    for data in (more, tokens | {"longest": 5}, rows, iter(rows), loader):
        assert measure("mixup_margin", net, data) == measure("mixup_margin", net, tokens)


class Two(nn.Module):
    def __init__(self):
        super().__init__()
        self.net = dense()

    def forward(self, left, right):
        return self.net(torch.cat([left, right], 1))


@pytest.mark.parametrize(
    ("make", "data"),
    [
        (Two, {"right": X[:, 3:], "left": X[:, :3], "label": Y}),
        (Two, ((X[:, :3], X[:, 3:]), Y)),
        (Two, Examples(loading.TensorDataset(X[:, :3], X[:, 3:], Y), label=2)),
        (lambda: Net(lambda own, net: net(own["a"] + own["b"]), dense()), {"a": X - 1, "b": 0 * X + 1, "label": Y}),
        (
            lambda: Net(lambda pair, net: net(pair[0] - pair[1]), dense()),
            [((2 * x, x), y) for x, y in zip(X, Y, strict=True)],
        ),
        (lambda: lambda own: dense()(torch.tensor(own["a"] + own["b"])), {"a": X - 1, "b": 0 * X + 1, "label": Y}),
    ],
)
def test_several_inputs_reach_the_model(make, data):
    assert measure("train_error", make(), data) == error(dense()(X), Y)
    with pytest.raises(ValueError, match="the model takes several fields"):
        measure("gap_estimate", make(), data)


@BOTH_KERAS
def test_several_inputs_reach_a_keras_model(keras):
    L, data = keras.layers, {"size": X.numpy(), "shop": Y.numpy()[:, None]}
    inputs = {"size": keras.Input((10,), name="size"), "shop": keras.Input((1,), dtype="int32", name="shop")}
    joined = L.Concatenate()([inputs["size"], L.Flatten()(L.Embedding(3, 4, "normal")(inputs["shop"]))])
    model = keras.Model(inputs, L.Dense(3)(joined))
    assert measure("train_error", model, data | {"label": np.argmax(model(data), 1), "idx": np.arange(240)}) == 0


def test_an_embedding_for_each_column_counts_as_the_input():
    def forward(rows, *parts):
        return parts[-1](torch.cat([table(rows[:, n]) for n, table in enumerate(parts[:-1])], 1))

    codes = torch.randint(4, (240, 3))
    net = trained(Net(forward, *(nn.Embedding(4, 2) for _ in range(3)), nn.Linear(6, 3)), codes, codes[:, 1] % 3)
    least = np.quantile(margins(net(codes).detach().numpy(), codes[:, 1].numpy() % 3), 0.1)
    expected = torch.linalg.matrix_norm(net.parts[-1].weight, 2).log().item() - np.log(abs(least))
    assert measure("spectral_margin", net, (codes, codes[:, 1] % 3)) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("form", [lambda *own: own, loading.TensorDataset, lambda *own: list(zip(*own, strict=True))])
def test_the_label_in_a_longer_tuple_is_declared(form):
    group, expected = (Y > 0).long(), error(dense()(X), Y)
    with pytest.raises(ValueError, match=r"label=1. for the second or label=2 for the last"):
        measure("train_error", dense(), form(X, group, Y))
    assert measure("train_error", dense(), Examples(form(X, group, Y), label=2)) == expected
    assert measure("train_error", dense(), Examples(form(X, Y, group, X), label=1)) == expected
    assert measure("train_error", dense(), Examples(form(Y, X), label=0)) == expected


def shops():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "shop type": pd.Categorical(rng.choice(["bar", "inn", "mill", None], 900)),
            "price": np.where(rng.random(900) < 0.1, np.nan, rng.normal(size=900).round(1)),
            "opened": 1_700_000_000 + rng.integers(100, size=900),
        }
    )
    score = table.price.fillna(1) + 2 * (table["shop type"] == "inn") + (table.opened % 100) / 50
    return table, np.where(score + rng.normal(0, 0.7, 900) > 1.5, "kept", "lost")


def in_a_pipeline():
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    columns = make_column_transformer((OneHotEncoder(), ["shop type"]), (numbers, ["price", "opened"]))
    return make_pipeline(columns, LogisticRegression())


@pytest.mark.parametrize(
    "make",
    [
        in_a_pipeline,
        lambda: HistGradientBoostingClassifier(max_iter=15),
        lambda: library("lightgbm").LGBMClassifier(n_estimators=15, verbose=-1, n_jobs=1),
        lambda: library("xgboost").XGBClassifier(n_estimators=15, enable_categorical=True, n_jobs=1),
    ],
    ids=["pipeline", "scikit-learn", "LightGBM", "XGBoost"],
)
def test_a_table_reaches_the_model_as_it_is(make):
    table, labels = shops()
    labels = np.int64(labels == "kept") if type(make()).__name__ == "XGBClassifier" else labels
    model, data = make().fit(table[:450], labels[:450]), (table[:450], labels[:450])
    assert measure("train_error", model, data) == pytest.approx(1 - model.score(*data))
    found = estimate_accuracy(model, table[:450].assign(label=labels[:450]))
    assert found.low < model.score(table[450:], labels[450:]) < found.high
    with pytest.raises(ValueError, match="categories, text or missing cells"):
        measure("fractal", model, data)


@pytest.mark.parametrize("name", ["lightgbm", "xgboost"])
def test_a_booster_gets_its_table_too(name):
    table, labels = shops()
    labels, module = np.int64(labels == "kept"), library(name)
    if name == "xgboost":
        given = module.DMatrix(table, labels, enable_categorical=True)
        booster = module.train({"objective": "binary:logistic", "nthread": 1}, given, 3)
    else:
        booster = module.train({"objective": "binary", "verbose": -1}, module.Dataset(given := table, labels), 3)
    assert measure("train_error", booster, (table, labels)) == np.mean((booster.predict(given) > 0.5) != labels)


def test_ties_go_as_the_estimator_predicts():
    inputs, labels = clusters((10,), 600, 6)
    model = SVC(gamma=0.01, C=0.3).fit(inputs, labels)  # whose votes can be tied
    wrong = 1 - model.score(inputs, labels)
    assert error(model.decision_function(inputs), labels) != wrong
    assert measure("train_error", model, (inputs, labels)) == pytest.approx(wrong)


def test_xgboost_gets_a_sparse_matrix_whose_zeros_it_takes_for_missing():
    inputs = sparse.csr_matrix(X.numpy() * (X.numpy() ** 2 > 1))
    model = library("xgboost").XGBClassifier(n_estimators=5, n_jobs=1).fit(inputs, Y)
    assert measure("train_error", model, (inputs, Y)) == pytest.approx(1 - model.score(inputs, Y))


@pytest.mark.parametrize("form", [list, np.array, pd.Series])
def test_texts_reach_a_pipeline(form):
    texts = form([" ".join(f"w{n}x{value:.0f}" for n, value in enumerate(row)) for row in X])
    model = make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(texts, Y)
    assert measure("train_error", model, (texts, Y)) == pytest.approx(1 - model.score(texts, Y))
    with pytest.raises(ValueError, match=r"free text. For a pipeline, give pipeline\[-1\]"):
        estimate_accuracy(model, (texts, Y), refit=False)
    whole, last = estimate_accuracy(model, (texts, Y)), estimate_accuracy(model[-1], (model[:-1].transform(texts), Y))
    assert whole.gap > 0 and whole.gap == pytest.approx(last.gap, abs=0.05)
    assert whole.method == last.method == "cross-validation"


@pytest.mark.parametrize("as_array", [np.array, torch.clone], ids=["NumPy", "PyTorch"])
@pytest.mark.parametrize("form", ["examples", "batches", "by index"])
def test_a_dataset_may_fill_the_same_arrays_again(form, as_array):
    places = np.split(np.arange(len(X)), 6) if form == "batches" else range(len(X))
    inputs, labels = as_array(X[places[0]]), as_array(Y[places[0]])

    class Refilled:
        def __len__(self):
            return len(places)

        def __getitem__(self, index):
            inputs[...], labels[...] = X[places[index]], Y[places[index]]
            return inputs, labels

    net, data = dense(), Refilled() if form == "by index" else iter(Refilled())
    assert measure("train_error", net, data) == error(net(X), Y)


def test_no_value_depends_on_the_order_of_the_examples():
    images, labels = clusters((3, 4, 4), 3000)
    net = trained(nn.Sequential(nn.Conv2d(3, 4, 2), nn.Tanh(), nn.Flatten(), nn.Linear(36, 3)), images, labels, steps=2)
    names = ["dbi_mixup:mixup_batches=40", "jacobian", "augmentation:examples=900"]
    expected = pytest.approx(measure(names, net, (images, labels)), rel=0.25)
    for order in (labels.argsort(), images.flatten(1).norm(dim=1).argsort()):
        assert measure(names, net, (images[order], labels[order])) == expected


def test_a_task_gives_its_first_examples_unless_it_is_sorted_by_class():
    shuffled, in_order = (
        as_examples(as_dataset(X[order].numpy(), Y[order].numpy())) for order in (slice(None), Y.argsort())
    )
    assert shuffled.first_or_drawn(50, 0)[1].tolist() == list(range(50))
    source, indices = in_order.first_or_drawn(50, 0)
    assert set(source.labels[indices]) == {0, 1, 2}


def test_a_thousand_classes_take_no_gigabytes():
    data = torch.randn(20_000, 8), torch.arange(20_000) % 1000
    tracemalloc.start()
    measure("dbi_mixup", nn.Sequential(nn.Linear(8, 8), nn.Linear(8, 1000)), data, mixup_batches=3)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2e8  # all the midpoints' logits take 6e8


class Flipped(loading.Dataset):
    def __init__(self, draw):
        self.draw = draw

    def __len__(self):
        return len(Y)

    def __getitem__(self, index):
        return X[index].flip(0) if self.draw() < 0.3 else X[index], Y[index]


class Streamed(loading.IterableDataset):
    def __iter__(self):
        return zip(X + torch.randn_like(X), Y, strict=True)


@pytest.mark.parametrize(
    "data",
    [
        lambda: Flipped(lambda: torch.rand(())),
        lambda: loading.DataLoader(Flipped(np.random.default_rng(0).random), 32, shuffle=True),
        Streamed,
        lambda: tf.data.Dataset.from_tensor_slices((X, Y)).map(lambda x, y: (x + tf.random.normal([10]), y)).batch(32),
        lambda: tf.data.Dataset.from_tensor_slices((X, Y)).map(lambda x, y: (tf.random.shuffle(x, seed=1), y)),
    ],
)
def test_data_that_still_augments_serves_only_the_measures_of_weights(data):
    for name in ("gap_estimate", "train_error", "boundary_scaling"):
        with pytest.raises(ValueError, match=r"still augments. Give it with the test set's transforms"):
            measure(name, dense(), data())
    names = ["weight_norm", "path_norm"]
    assert measure(names, dense(), data()) == measure(names, dense(), (X, Y))


def test_a_seeded_order_is_no_augmentation():
    rows = tf.data.Dataset.range(1).flat_map(
        lambda _: tf.data.Dataset.from_tensor_slices(tf.random.shuffle(tf.range(len(Y)), seed=1))
    )
    data = rows.map(lambda row: (tf.gather(X.numpy(), row), tf.gather(Y.numpy(), row))).batch(16)
    assert measure("train_error", dense(), data) == error(dense()(X), Y)


def test_a_dataset_and_the_work_on_it_go_without_a_collection():
    data = tf.data.Dataset.from_tensor_slices((X, Y))
    alive = weakref.ref(data)
    gc.disable()
    try:
        scan(open_source(data, None, None, None), None)
        del data
        assert alive() is None
    finally:
        gc.enable()


def test_the_checks_are_not_repeated_while_weights_and_data_are_unchanged():
    seen, data = [], clusters((10,), 2000)
    net = Net(lambda x, net, unused: seen.append(len(x)) or net(x), dense(), nn.Linear(2, 2))

    def examples_run():
        seen.clear()
        measure(["path_norm", "weight_norm"], net, data)
        return sum(seen)

    first, second = examples_run(), examples_run()
    net.parts[0][0].bias.data += 0.1
    assert second < 150 and examples_run() == first > 2000
