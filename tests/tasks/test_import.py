"""`pgdl data import`, and the commands on what it makes."""

import itertools
import re
import resource
import shlex
import shutil
import sys
import zipfile

import keras as keras3
import numpy as np
import pandas as pd
import pytest
import tf_keras as keras2
from PIL import Image

from pgdl import measure
from pgdl.tasks.importing import build
from tests.keras_models import open_task
from tests.models.forms import labelled_by, residual
from tests.support import ROOT, SCORING, ingest, read, run, with_warm_workers

pytestmark = pytest.mark.filterwarnings("ignore")
IMPORT = ("data", "import", "runs.csv", "--train", "train.npz", "--name", "mine", "--data", "tasks")
TEST = ("--test", "test.npz")
CELLS = list(itertools.product([0.1, 0.01], [16, 32], ["adam", "sgd"]))


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    """Eight linear classifiers of tiny images, in both formats of both Keras versions."""
    folder, rng, rows = tmp_path_factory.mktemp("study"), np.random.default_rng(0), []
    (folder / "runs").mkdir()
    images = rng.integers(256, size=(2, 200, 1, 3)).astype(np.uint8)
    for name, x in zip(("train", "test"), images, strict=True):
        np.savez(folder / name, x=x, y=np.eye(3)[x[:, 0].argmax(1)])
    for number, (keras, suffix) in enumerate(2 * list(itertools.product([keras2, keras3], ["keras", "h5"]))):
        layers = [keras.layers.Rescaling(1 / 255), keras.layers.Flatten(), keras.layers.Dense(3, "softmax")]
        model, kernel = keras.Sequential([keras.Input((1, 3, 1)), *layers]), np.eye(3) + rng.normal(0, 0.1, (3, 3))
        for name, weights in ((f"{number}_start", 0 * kernel), (number, kernel)):
            model.set_weights([weights, np.zeros(3)])
            model.save(str(folder / f"runs/{name}.{suffix}"))
        accuracies = [np.mean((x[:, 0] @ kernel).argmax(1) == x[:, 0].argmax(1)) for x in images]
        rows.append(
            [
                f"runs/{number}.{suffix}",
                f"runs\\{number}_start.{suffix}",
                *CELLS[number],
                *accuracies,
                np.sum(kernel**2),
            ]
        )
    columns = ["checkpoint", "initial_checkpoint", "lr", "batch_size", "optimizer", "train_acc", "test_acc", "norm"]
    return folder, pd.DataFrame(rows, columns=columns)


@pytest.fixture
def table(originals, tmp_path):
    shutil.copytree(originals[0], tmp_path, dirs_exist_ok=True)
    originals[1].drop(columns=["train_acc", "test_acc"]).to_csv("runs.csv", index=False)
    return originals[1].copy()


def test_a_complete_grid_is_an_official_task(table, pgdl, tmp_path):
    result = pgdl(*IMPORT, *TEST)
    assert result.status == 0 and "mine: 8 models" in result.text and "official" not in result.text
    configs = read("tasks/reference_data/mine/model_configs.json")
    assert [list(entry["metrics"].values()) for entry in configs.values()] == [
        [a, b, 200] for a, b in zip(table.train_acc, table.test_acc, strict=True)
    ]
    assert configs["1"]["hparams"]["optimizer"] == {"possible_values": ["adam", "sgd"], "current_value": "sgd"}
    dataset, model = open_task(tmp_path / "tasks", "mine")
    assert [measure("distance_from_init", model(f"model_{n}"), dataset) for n in range(8)] == pytest.approx(
        list(table.norm)
    )
    assert pgdl("bundle", "--data", "tasks").status == 0
    assert not [
        name for name in zipfile.ZipFile("competition.zip").namelist() if "test" in name or "design.json" in name
    ]


@with_warm_workers
def test_a_crashed_run_and_a_diverged_one_leave_a_task_that_is_marked(table, pgdl):
    table.loc[2, ["checkpoint", "train_acc", "test_acc"]] = None
    table.to_csv("runs.csv", index=False)
    model = keras2.models.load_model("runs/0.keras")
    model.set_weights([np.nan * weights for weights in model.get_weights()])
    model.save("runs/0.keras")
    text = " ".join(pgdl(*IMPORT).text.split())
    assert "Left out 1 of 8 rows as failed" in text and "Left out as diverged" in text and "mine: 6 models" in text
    result = pgdl("compare", "weight_norm", "--baseline", "weight_norm", "--data", "tasks")
    assert result.status == 0 and "* The score on mine is" in result.text
    assert "unofficial_task_mine_score" in read("results/weight_norm/scores.json")
    assert "grid is incomplete" in run(sys.executable, SCORING, "tasks", "results/weight_norm", "out").text
    assert "needs a complete grid" in pgdl("bundle", "--data", "tasks").text


def test_it_resumes_and_never_leaves_half_a_task(table, pgdl, tmp_path, monkeypatch):
    imported, real = [], build._import_model

    def stop_once(job, run, writer):
        imported.append(run.number)
        if imported == [0, 1, 2]:
            raise KeyboardInterrupt
        return real(job, run, writer)

    monkeypatch.setattr(build, "_import_model", stop_once)
    assert pgdl(*IMPORT, *TEST).status == 130 and not (tmp_path / "tasks/input_data").exists()
    assert pgdl(*IMPORT, *TEST).status == 0 and imported == [0, 1, 2, 2, 3, 4, 5, 6, 7]
    assert "Kendall's tau" in pgdl(*IMPORT, *TEST, "--hyperparameters", "lr").text and len(imported) == 9
    shutil.copy("runs/4.keras", "runs/0.keras")
    assert "already has a task mine, from other files" in pgdl(*IMPORT, *TEST).text


@pytest.mark.parametrize(("room", "file", "kept"), [(9000, "shard_0.tfrecord", 0), (2000, "weights.hdf5", 3)])
def test_a_full_disk_is_one_line_and_the_finished_models_are_kept(table, pgdl, monkeypatch, room, file, kept):
    imported, real, usual = [], build._import_model, resource.getrlimit(resource.RLIMIT_FSIZE)

    def fill_the_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, usual[1]))  # a write fails half way, as on a full disk

    def counted(job, run, writer):
        imported.append(run.number)
        if kept and imported == list(range(kept + 1)):
            fill_the_disk()
        return real(job, run, writer)

    monkeypatch.setattr(build, "_import_model", counted)
    try:
        if not kept:
            fill_the_disk()
        result = pgdl(*IMPORT, *TEST)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert result.status == 1 and re.search(rf"error: \S+/{file}: File too large. Free some space", result.text)
    assert pgdl(*IMPORT, *TEST).status == 0 and imported[kept + 1 :] == list(range(max(kept, 1), 8))


def test_folders_of_images(table, pgdl, tmp_path):
    for split in ("train", "test"):
        for number, (x, y) in enumerate(zip(*np.load(f"{split}.npz").values(), strict=True)):
            (tmp_path / f"images/{split}/{y.argmax()}").mkdir(parents=True, exist_ok=True)
            Image.fromarray(x).save(f"images/{split}/{y.argmax()}/{number}.png")
    table[:4].to_csv("runs.csv", index=False)  # with the accuracies, which are checked
    flags = ("--train", "images", "--test", "images/test", "--scale", "raw")
    assert "runs: 4 models" in pgdl("data", "import", "runs.csv", *flags).text


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (
            lambda table: table.assign(train_acc=0.5),
            r"runs/0.keras: its train_acc is 0\.\d+ on these examples, and 0.5000",
        ),
        (lambda table: table.drop(columns="test_acc"), "has no column test_acc"),
        (lambda table: table.drop(columns="checkpoint"), "has no column checkpoint"),
        (lambda table: table.replace("runs/3.h5", "runs/lost.h5"), "row 5: runs/lost.h5 is not there"),
        (lambda table: table.replace("runs/3.h5", "runs/1.h5"), "row 5: runs/1.h5 stands in an earlier row"),
        (lambda table: table.replace("runs/0.keras", "test.npz"), "test.npz: is a zip"),
        (
            lambda table: np.savez("train", x=np.ones((9, 1, 3)), y=np.arange(9)) or table,
            "in train.npz, the labels run from 0 to 8",
        ),
        (lambda table: np.savez("train", x=np.ones((9, 4)), y=np.zeros(9)) or table, r"an input has the shape \(4,\)"),
        (lambda table: np.savez("train", np.ones(1)) or table, "train.npz: holds arr_0"),
        (lambda table: np.savez("train", x=[{}], y=[0]) or table, "train.npz: cannot be read as arrays of numbers"),
    ],
)
def test_refusals(table, pgdl, tmp_path, change, words):
    change(table).to_csv("runs.csv", index=False)
    result = pgdl(*IMPORT)
    assert result.status == 1 and re.search(words, result.text) and not (tmp_path / "tasks/input_data").exists()


@with_warm_workers
@pytest.mark.tutorial
def test_the_tutorial_goes_from_residual_checkpoints_to_a_report(pgdl, tmp_path):
    (tmp_path / "checkpoints").mkdir()
    x, y = labelled_by(residual(keras2))
    np.savez("train", x=x[:48], y=y[:48])
    np.savez("test", x=x[48:], y=y[48:])
    models = [residual((keras2, keras3)[seed % 2], "nested", seed=seed) for seed in range(8)]
    for seed, model in enumerate(models):
        model.save(f"checkpoints/{seed}.keras")
    rows = [(f"checkpoints/{seed}.keras", *cell) for seed, cell in enumerate(CELLS)]
    pd.DataFrame(rows, columns=["checkpoint", "lr", "batch_size", "optimizer"]).to_csv("runs.csv", index=False)

    commands = re.search(r"```sh\n(.*?)```", (ROOT / "docs/own_study.md").read_text(), re.DOTALL)[1].splitlines()
    results = [pgdl(*shlex.split(command, comments=True)[1:]) for command in commands]
    assert [result.status for result in results] == [0, 0, 0], results
    assert "mixup_margin" in (tmp_path / "results/report.html").read_text()
    expected = pytest.approx(measure("jacobian", models[3], (x[:48], y[:48])), rel=1e-4)
    assert read("results/jacobian/mine.predict")["model_3"] == expected

    flags = ("weight_norm", "--data", "tasks")
    assert pgdl("sweep", *flags, "--seeds", 1).status == pgdl("check", *flags).status == 0
    assert ingest("tasks", "out", ROOT / "sample_code_submission", "--keras", 3, "--set", "batches=2").status == 0
