"""`pgdl data import` takes no wrong gap without a word."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import pgdl as api
from pgdl.tasks.importing.ground_truth import doubts_about_answers, doubts_about_examples, is_numbered_otherwise
from pgdl.tasks.importing.own_examples import ExampleFile
from pgdl.tasks.zoo.examples import prepare_examples
from pgdl.tasks.zoo.spec import DataSpec
from pgdl_ingestion.files import InputError
from pgdl_measures.data.readers.checks import Labels
from tests.support import read
from tests.tasks.test_import import IMPORT, TEST, originals, table  # noqa: F401

pytestmark = pytest.mark.filterwarnings("ignore")
TRAIN, OTHERS = np.float32(np.random.default_rng(0).uniform(size=(2, 300, 4, 4, 3)))


def pair(train, test):
    return (ExampleFile(Path(name), x, Labels(np.zeros(len(x)))) for name, x in (("a.npz", train), ("b.npz", test)))


@pytest.mark.parametrize(
    ("test", "words"),
    [
        (2 * OTHERS - 1, "Are both scaled as in training?"),
        (OTHERS - 0.5, "Are both scaled as in training?"),
        ((OTHERS - 0.5) / 0.29, "Are both scaled as in training?"),
        (np.concatenate([OTHERS[:90], TRAIN[:10]]), "10% of its examples are in a.npz too"),
        (np.concatenate([OTHERS, TRAIN]), "50% of its examples are in a.npz too"),
    ],
)
def test_examples_that_are_suspect(test, words):
    (doubt,) = doubts_about_examples(*pair(TRAIN, test))
    assert doubt.startswith("b.npz: ") and words in doubt


@pytest.mark.parametrize(
    ("test", "words"),
    [
        (255 * OTHERS, "Scale both"),
        (OTHERS / 255, "Scale both"),
        (TRAIN, "only training"),
        (TRAIN[::-7], "only training"),
    ],
)
def test_examples_that_can_only_be_a_mistake(test, words):
    with pytest.raises(InputError, match=f"b.npz: .*{words}"):
        doubts_about_examples(*pair(TRAIN, test))


def test_ordinary_examples_raise_no_doubt():
    rng = np.random.default_rng(0)
    skewed = np.float32(rng.lognormal(size=(550, 8)) * 10.0 ** np.arange(8))
    for train, test in ((TRAIN, OTHERS), (TRAIN, OTHERS[:3]), (skewed[:500], skewed[500:])):
        assert doubts_about_examples(*pair(train, test)) == []


@pytest.mark.parametrize("classes", [2, 10, 100])
def test_only_other_numbers_for_the_classes_are_called_that(classes):
    rng = np.random.default_rng(0)
    labels, noise = rng.integers(classes, size=(2, 10_000))
    fair = np.where(rng.uniform(size=10_000) < 0.6, labels, noise)
    assert not any(is_numbered_otherwise(own, labels) for own in (fair, noise, labels, 0 * labels))
    assert is_numbered_otherwise(fair, np.where(labels < 2, 1 - labels, labels))


def test_swapped_sets():
    def doubts(train_acc, test_acc, count=300):
        return doubts_about_answers([{"train_acc": train_acc, "test_acc": test_acc}] * 4, *pair(TRAIN[:count], OTHERS))

    assert "b.npz: 4 of 4 models do better on it than on a.npz" in doubts(0.8, 0.99)[0] and doubts(0.9, 0.91, 100)
    assert doubts(0.99, 0.8) == doubts(0.9, 0.91) == doubts(0.91, 0.9, 100) == []


def test_labels_that_are_numbered_otherwise_are_refused(table, pgdl, tmp_path):  # noqa: F811
    test = np.load("test.npz")
    np.savez("test", x=test["x"], y=test["y"][:, [1, 0, 2]])
    result = pgdl(*IMPORT, *TEST)
    assert result.status and "test.npz: its classes are numbered otherwise" in " ".join(result.text.split())
    assert not (tmp_path / "tasks/input_data/mine").exists()


def test_a_doubt_stops_the_import_or_stays_with_the_task(table, pgdl, tmp_path):  # noqa: F811
    train, test = np.load("train.npz"), np.load("test.npz")
    np.savez("test", **{key: np.concatenate([train[key][:20], test[key]]) for key in "xy"})
    table.drop(columns="test_acc").to_csv("runs.csv", index=False)
    words = "of its examples are in train.npz too"
    refused = pgdl(*IMPORT, *TEST)
    assert refused.status and words in refused.text and "add --trust-test" in refused.text
    assert not (tmp_path / "tasks/input_data/mine").exists()
    assert words in " ".join(pgdl(*IMPORT, *TEST, "--trust-test").text.split())
    with pytest.warns(UserWarning, match=words):
        api.compare({"m": {"mine": dict(enumerate(table.norm))}}, "tasks", baseline=False, out="out")
    assert words in (tmp_path / "out/report.html").read_text()


def test_measured_accuracies_are_kept_over_a_tables_rounded_ones(table, pgdl):  # noqa: F811
    table.round({"train_acc": 2, "test_acc": 2}).to_csv("runs.csv", index=False)
    result = pgdl(*IMPORT, *TEST)
    metrics = [entry["metrics"] for entry in read("tasks/reference_data/mine/model_configs.json").values()]
    assert [own["test_acc"] for own in metrics] == list(table.test_acc) != list(table.test_acc.round(2))
    assert "warning" not in result.text


@pytest.mark.parametrize(("names", "other"), [(["A1", "A10", "A2"], "natural"), (["A1", "A2", "A10"], "text")])
def test_the_checkpoints_show_how_class_folders_are_numbered(table, pgdl, tmp_path, names, other):  # noqa: F811
    for split in ("train", "test"):
        for number, (x, y) in enumerate(zip(*np.load(f"{split}.npz").values(), strict=True)):
            folder = tmp_path / "images" / split / names[y.argmax()]
            folder.mkdir(parents=True, exist_ok=True)
            Image.fromarray(x).save(folder / f"{number}.png")
    command = "data import runs.csv --train images --test images --scale raw --data tasks".split()  # noqa: SIM905
    assert "warning" not in pgdl(*command, "--name", "right").text
    configs = read("tasks/reference_data/right/model_configs.json")
    assert [entry["metrics"]["test_acc"] for entry in configs.values()] == list(table.test_acc)
    assert "numbered otherwise" in " ".join(pgdl(*command, "--class-order", other).text.split())

    usual, as_text = (
        prepare_examples(DataSpec("images", "", class_order=own), tmp_path / "images", 0)[1] for own in (None, "text")
    )
    assert np.array([0, 2, 1])[usual.labels].tolist() == as_text.labels.tolist()
    with pytest.raises(ValueError, match="Give class_order"):
        prepare_examples(DataSpec("images", "", classes=[0, 1]), tmp_path / "images", 0)
