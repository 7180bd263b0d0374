"""`pgdl compare --table`, on tables as they are really saved."""

import itertools
import sys

import numpy as np
import pandas as pd
import pytest

import pgdl as api
from pgdl.tables.choices import Choices
from pgdl.tables.runs import open_table
from pgdl.tables.study import read_study
from pgdl_scoring.reference import read_reference
from tests.support import grid_configs, row_of, run, write_reference

RNG = np.random.default_rng(0)
RUNS = pd.DataFrame(
    itertools.product([0.1, 0.001], [16, 32, 64], ["adam", "sgd"], [True, False]),
    columns=["lr", "width", "optimizer", "bn"],
)
RUNS["train_acc"] = RNG.uniform(0.99, 1, 24).round(4)
RUNS["test_acc"] = RNG.uniform(0.7, 0.9, 24).round(4)
RUNS["sharpness"] = (1e4 * (RUNS.train_acc - RUNS.test_acc) + RNG.normal(0, 200, 24)).round(1)
SETTINGS = ["lr", "width", "optimizer", "bn"]


def study(path, **choices):
    reference, (entry,) = read_study(
        open_table(path, Choices(**choices), ["sharpness"]), "runs", ["sharpness"], Choices(**choices)
    )
    return reference, reference.score(entry.values)


@pytest.fixture
def official(tmp_path):
    configs = grid_configs((2, 3, 2, 2), np.zeros(24))
    for config, (_, row) in zip(configs.values(), RUNS.iterrows(), strict=True):
        config["metrics"] = {"train_acc": row.train_acc, "test_acc": row.test_acc}
    return read_reference(write_reference(tmp_path, "task", configs)).score(RUNS.sharpness.to_numpy())


def percent(frame, sign=""):
    return frame.assign(
        **{name: frame[name].map(lambda x: f"{100 * x:.2f}{sign}") for name in ("train_acc", "test_acc")}
    )


def german():
    text = percent(RUNS).assign(sharpness=RUNS.sharpness.map("{:_.1f}".format)).to_csv(sep=";", index=False)
    return "sep=;\r\nLäufe vom März;;\r\n;;\r\n" + text.replace(".", ",").replace("_", ".").replace(
        "n.acc", "n Acc"
    ).replace("t.acc", "t Acc")


def wandb():
    logged = {
        "Name": [f"run-{n}" for n in "abcdefghijklmnopqrstuvwx"],
        "State": "finished",
        "Notes": "-",
        "Runtime": RNG.integers(99, size=24),
    }
    logged |= {
        "Created": "2026-01-05T10:00:00.000Z",
        "epoch": [9, 10] * 12,
        "train/loss": RNG.uniform(size=24),
        "_step": 5,
    }
    return RUNS.assign(**logged, seed=range(24)).rename(columns={"train_acc": "train/accuracy", "test_acc": "test/acc"})


def mlflow():
    frame = RUNS.rename(columns=lambda name: f"{'params' if name in SETTINGS else 'metrics'}.{name}")
    return frame.assign(
        **{"run_id": range(24), "artifact_uri": "file:///x", "metrics.other": [1, 2, 3] * 8, "lifecycle": "active"}
    )


SAVED = {
    "pandas": lambda path: RUNS.to_csv(path),
    "shuffled": lambda path: RUNS.sample(frac=1, random_state=0)[RUNS.columns[::-1]].to_csv(path, index=False),
    "excel": lambda path: path.write_text(
        percent(RUNS, "%").rename(columns=str.upper).to_csv(index=False) + ",,,\n\n", "utf-8-sig"
    ),
    "excel in German": lambda path: path.write_text(german(), "cp1252", newline=""),
    "excel's Unicode text": lambda path: RUNS.to_csv(path, sep="\t", index=False, encoding="utf-16"),
    "a workbook": lambda path: (
        RUNS.to_excel(path.with_suffix(".xlsx"), startrow=2, startcol=1, index=False)
        or path.with_suffix(".xlsx").rename(path)
    ),
    "joined twice, with a mean": lambda path: path.write_text(2 * RUNS.to_csv(index=False) + "Mean,,,,0.99,0.8,7\n"),
    "typed by hand": lambda path: path.write_text(
        RUNS.to_csv(index=False).replace("adam", "Adam.", 1).replace(",16,", ",\uff116,", 1)
    ),
    "wandb": lambda path: wandb().to_csv(path, index=False, quoting=1),
    "mlflow": lambda path: mlflow().to_csv(path, index=False),
    "with leftovers": lambda path: RUNS.assign(
        margin=RNG.normal(size=24),
        size=RUNS.width**2,
        where=[f"out/{n}.keras" for n in range(24)],
        day="05.01.2026",
        dataset="cifar",
    ).to_csv(path),
}


@pytest.mark.parametrize("how", SAVED)
def test_however_it_was_saved_a_complete_grid_gets_the_official_score(how, official, tmp_path):
    SAVED[how](tmp_path / "runs.csv")
    reference, score = study(tmp_path / "runs.csv")
    assert sorted(name.lower().removeprefix("params.") for name in reference.hyperparameters) == sorted(SETTINGS)
    assert (score, reference.statistic) == (official, "official")
    assert sorted(reference.gaps) == sorted(RUNS.train_acc - RUNS.test_acc)


def test_the_command_says_what_it_took_counts_failed_runs_and_imports_no_tensorflow(tmp_path):
    frame = wandb().assign(**{"=margin": -RUNS.sharpness})
    frame.loc[[3, 7], ["test/acc", "sharpness"]] = np.nan
    frame.to_csv("runs.csv", index=False)
    script = "import sys; from pgdl.cli import main; sys.exit(main(sys.argv[1:]) or 'tensorflow' in sys.modules)"
    result = run(sys.executable, "-c", script, "compare", "--table", "runs.csv", "--measures", "Sharpness,=margin")
    text = " ".join(result.text.split())
    assert (
        result.status == 0 and "test/acc as test_acc" in text and "lr, width, optimizer, bn as hyperparameters" in text
    )
    assert (
        "Left out 2 of 24 rows as failed" in text and "row 5, 9" in text and "train/loss (is a logged result)" in text
    )
    assert row_of(result.text, "runs", "sharpness")[2].endswith("*") and "2 of the grid's 24 cells have no run" in text
    rows = pd.read_csv("results/comparison.csv")
    assert set(rows.statistic) == {"weighted"} and rows.score_low.isna().all() and rows.clears[0] == "both"
    assert "not the official" in (tmp_path / "results/report.html").read_text() and rows.submission[1] == "'=margin"


def test_a_frame_with_gaps_alone_and_columns_of_other_names(official, tmp_path):
    frame = RUNS.assign(drop=100 * (RUNS.train_acc - RUNS.test_acc), noise=RNG.normal(size=24)).drop(
        columns=["train_acc", "test_acc"]
    )
    rows = api.compare_table(
        frame, ["sharpness", "noise"], gap="drop", hyperparameters=SETTINGS, baseline="noise", out="out"
    )
    assert (
        rows.score[0] == official and list(rows.verdict) == ["cannot tell", "baseline"] and list(rows.looks) == [2, 2]
    )
    assert "nan" not in (tmp_path / "out/report.html").read_text().replace("dominant", "")
    assert api.compare_table(RUNS[::-1], ["sharpness"], test_size=10_000).score_low[0] > 0


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda frame: frame.drop(columns="test_acc"), "needs the columns train_acc and test_acc, or gap"),
        (lambda frame: frame.drop(columns="sharpness"), "has no column 'sharpness'. Its columns are: lr,"),
        (
            lambda frame: frame.assign(**{"Test Acc": 0.5}).rename(columns={"test_acc": "TEST_ACC"}),
            "could each be test_acc",
        ),
        (lambda frame: frame.assign(test_acc=[80.0] * 23 + [0.8]), "row 25: test_acc is 0.8, among values in percent"),
        (lambda frame: frame.assign(test_acc=[180.0] * 24), "row 2: test_acc is 180.0"),
        (lambda frame: frame.assign(sharpness=["1.5", "high"] * 12), "row 3: sharpness is 'high', not a number"),
        (lambda frame: frame.assign(sharpness=["1.5", "1,5", "1,234"] * 8), "may mark decimals or thousands"),
        (lambda frame: frame.assign(sharpness=np.nan), "has no values for sharpness"),
        (lambda frame: frame.assign(train_acc=1, test_acc=0.5), "all gaps are equal"),
        (lambda frame: frame[:3], "has 3 finished runs"),
        (lambda frame: pd.concat([frame] * 2084).assign(sharpness=range(50_016)), "above the limit of 50,000"),
    ],
)
def test_refusals(pgdl, change, words):
    change(RUNS).to_csv("runs.csv", index=False)
    result = pgdl("compare", "--table", "runs.csv", "--measures", "sharpness")
    assert result.status == 1 and "runs.csv" in result.text and words in result.text
