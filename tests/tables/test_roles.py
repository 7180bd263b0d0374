"""What a column is taken as, and which rows count: declared, or read from the content, or else a warning."""

import html
import itertools
import re
import shlex
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pgdl as api
from pgdl.tables.choices import Choices
from pgdl.tables.numbers import rows_as_dicts
from pgdl.tables.runs import open_table
from pgdl.tables.study import read_study, split_by_task
from pgdl.tables.summaries import summary_rows
from pgdl_ingestion.files import InputError
from tests.support import TINY_VALUES, write
from tests.tables.test_tables import RUNS, SETTINGS, percent

RESULTS = ["train_acc", "test_acc", "sharpness"]


def read_studies(sheet, name, measures, choices):
    return [read_study(part, task, measures, choices) for task, part in split_by_task(sheet, name, choices)]


def studies(frame, measures=("sharpness",), **choices):
    frame.to_csv("runs.csv", index=False)
    return read_studies(
        open_table(Path("runs.csv"), Choices(**choices), measures), "runs", measures, Choices(**choices)
    )


def study(frame, **choices):
    ((reference, (entry,)),) = studies(frame, **choices)
    return reference, reference.score(entry.values)


def score(frame, settings=SETTINGS):
    return study(frame, hyperparameters=settings)[1]


def with_seeds(seeds=3):
    rng = np.random.default_rng(1)
    frame = pd.concat([RUNS.assign(seed=seed) for seed in range(seeds)], ignore_index=True)
    return frame.assign(test_acc=(frame.test_acc + rng.normal(0, 0.01, len(frame))).round(4))


def searched(runs=60):
    rng = np.random.default_rng(2)
    frame = pd.DataFrame(rng.uniform(size=(runs, 3)), columns=["lr", "drop_path", "wd"])
    return frame.assign(train_acc=1, test_acc=rng.uniform(0.7, 0.9, runs), sharpness=rng.normal(size=runs))


NAMES = {"width": "drop_path", "optimizer": "loss", "bn": "time_shift"}


@pytest.mark.parametrize("names", [{"width": "drop_path"}, NAMES, {**NAMES, "lr": "rep_scale"}, {"width": "n_fold"}])
@pytest.mark.parametrize(
    "frame",
    [RUNS, RUNS.sample(17, random_state=0), with_seeds(), with_seeds().drop(columns="seed"), with_seeds()[5:]],
    ids=["complete", "holes", "seeds", "repeats", "seeds and holes"],
)
def test_a_name_drops_no_column_of_the_grid(frame, names):
    reference, found = study(frame.rename(columns=names))
    assert list(reference.hyperparameters) == [names.get(name, name) for name in SETTINGS]
    assert found == score(frame) and not reference.doubts


@pytest.mark.parametrize("seed", ["seed", "data_seed", "fold", "Repeat", "params.seed"])
def test_seeds_and_what_falls_on_them_are_no_part_of_the_grid(seed):
    frame, rng = with_seeds(), np.random.default_rng(0)
    frame = frame.assign(gpu=frame.seed % 2, best_epoch=rng.integers(8, 10, 72), size=frame.width * frame.lr)
    prefixed = {name: f"params.{name}" for name in SETTINGS} if "params" in seed else {}
    reference, found = study(frame.rename(columns={"seed": seed, **prefixed}))
    assert found == score(frame) and len(reference.hyperparameters) == 4 and not reference.doubts


def test_a_column_that_may_number_the_repeats_is_named():
    with pytest.raises(ValueError, match="In doubt: run"):
        study(with_seeds().rename(columns={"seed": "run"}))


def test_a_guess_is_refused_with_a_line_that_settles_it(pgdl, tmp_path):
    frame = searched().rename(columns={"wd": "wd, <b>$HOME"}).assign(weight_l2=np.linspace(1, 9, 60))
    frame.to_csv("runs.csv", index=False)
    command = ("compare", "--table", "runs.csv", "--measures", "sharpness")
    refused = pgdl(*command)
    (line,) = re.findall(r"(?m)^  (--hyperparameters .*)$", refused.text)
    assert refused.status and not (tmp_path / "results").exists()
    assert line == "--hyperparameters 'lr,drop_path,wd? <b>$HOME'"
    with pytest.raises(ValueError, match=r"hyperparameters=\['lr', 'drop_path'"):
        api.compare_table(frame, ["sharpness"])
    assert pgdl(*command, *shlex.split(line)).status == 0
    page = (tmp_path / "results/report.html").read_text()
    assert "<b>$HOME" not in page and "wd, <b>$HOME" in html.unescape(page)
    assert list(pd.read_csv("results/values.csv"))[2:6] == [*frame.columns[:3], "train_acc"]


def test_a_researchers_real_table(shared):
    given, settings = (shared / "golden/real_runs.csv", ["fim_norm"]), ["arch", "lr", "wd", "dropout", "optimizer"]
    with pytest.raises(ValueError, match=f"--hyperparameters {','.join(settings)}$"):
        api.compare_table(*given, test_acc="final_acc")
    with warnings.catch_warnings(action="error"):
        rows = api.compare_table(*given, test_acc="final_acc", hyperparameters=settings)
    assert round(100 * rows.score[0], 1) == 11.5


def prefixed(frame, setting, result):
    return frame.rename(columns=lambda name: (result if name in RESULTS else setting) + name)


def ray(frame):
    numbers = np.arange(len(frame))
    own = {"pid": 700 + numbers % 5, "done": numbers % 7 == 0, "training_iteration": 9 + numbers % 2}
    return prefixed(frame, "config/", "").assign(**own, trial_id=[f"a1_{n:05}" for n in numbers], time_total_s=numbers)


def optuna(frame):
    own = {"number": range(len(frame)), "value": frame.test_acc, "duration": "0 days 00:00:09", "state": "COMPLETE"}
    return prefixed(frame, "params_", "user_attrs_").assign(**own, user_attrs_shards=np.arange(len(frame)) % 5)


def wandb_api(frame):
    config = [
        {"model": row, "out": f"runs/{n}"} for n, row in enumerate(frame.drop(columns=RESULTS).to_dict("records"))
    ]
    summary = [{**row, "epoch": n % 5, "auc": np.nan} for n, row in enumerate(frame[RESULTS].to_dict("records"))]
    return pd.DataFrame({"summary": summary, "config": config, "name": [f"run-{n}" for n in range(len(frame))]})


def mlflow(frame):
    own = {"params.epochs": 30, "status": "FINISHED", "params.out": [f"runs/{n}" for n in range(len(frame))]}
    return prefixed(frame, "params.", "metrics.").assign(**own)


@pytest.mark.parametrize("tracker", [ray, optuna, wandb_api, mlflow, lambda own: optuna(own).rename(columns=str.upper)])
@pytest.mark.parametrize("frame", [RUNS, searched()], ids=["grid", "search"])
def test_a_trackers_prefix_decides(tracker, frame):
    settings = [name for name in frame if name not in RESULTS]
    reference, found = study(tracker(frame))
    assert [name.lower().endswith(own) for name, own in zip(reference.hyperparameters, settings, strict=True)] == [
        True
    ] * len(settings)
    assert found == score(frame, settings) and not reference.doubts


def test_optunas_frame_with_two_levels_of_columns():
    frame = optuna(RUNS)
    frame.columns = pd.MultiIndex.from_tuples(re.match("(params|user_attrs|.*)_?(.*)", name).groups() for name in frame)
    assert api.compare_table(frame, ["sharpness"]).score[0] == score(RUNS)


def test_a_typographic_minus_sign_in_a_table_of_numbers():
    frame = optuna(searched(30).round(4))
    spelled = frame.user_attrs_sharpness.map(lambda value: str(value).replace("-", "\u2212"))
    assert study(frame.assign(user_attrs_sharpness=spelled))[1] == study(frame)[1]


def test_optunas_prefix_means_nothing_elsewhere():
    assert study(RUNS.assign(params_count=RUNS.width**2))[1] == score(RUNS)


@pytest.mark.parametrize("states", [("PRUNED", "FAIL", "RUNNING"), ("crashed", "killed", "preempted")])
def test_unfinished_runs_are_left_out_and_counted(states):
    frame = optuna(RUNS)
    frame.loc[[1, 5, 9], "state"] = states
    reference, found = study(frame)
    assert found == score(RUNS.drop([1, 5, 9])) and "Left out 3 of 24 rows as unfinished" in " ".join(reference.notes)
    assert study(frame, where=[f"state != {states[0]}"])[1] == score(RUNS.drop(1))


@pytest.mark.parametrize("hyperparameters", [None, [*SETTINGS, "epochs"]])
def test_a_constant_column_changes_nothing(hyperparameters):
    frame = RUNS.assign(epochs=30, sharpness=RUNS.sharpness + 9e3 * RUNS.lr)
    reference, found = study(frame, hyperparameters=hyperparameters)
    assert list(reference.hyperparameters) == SETTINGS and found == score(frame)


@pytest.mark.parametrize("word", ["none", "None", "inf", "-"])
def test_a_word_beside_empty_cells_is_a_value(word):
    frame = RUNS.assign(width=RUNS.width.map({16: "", 32: word, 64: "0.5"}))
    reference, found = study(frame)
    assert set(reference.settings["width"]) == {None, word, 0.5} and found == score(RUNS)
    loaded = {row["width"] for row in rows_as_dicts(open_table(frame, Choices()))}
    assert loaded == {None, np.inf if word == "inf" else word, 0.5}


def foot(frame, label, statistic, columns=RESULTS):
    return {frame.columns[0]: label, **frame[columns].agg(statistic).round(3)}


NAMED = RUNS.assign(run=[f"run-{n}" for n in range(24)])[["run", *RUNS]]


@pytest.mark.parametrize("frame", [RUNS, NAMED, percent(RUNS).astype(dict.fromkeys(RESULTS, float))])
@pytest.mark.parametrize(
    "rows",
    [
        [("Total", "sum")],
        [("Mean", "mean"), ("Std", "std")],
        [("Mittelwert", "mean"), ("Std. dev.", "std"), ("Summe", "sum"), ("n", "count"), ("Best", "max")],
        [(None, "mean")],
    ],
)
def test_rows_that_sum_up_are_passed_over_whatever_they_are_called(frame, rows):
    reference, found = study(pd.concat([frame.astype(object), pd.DataFrame(foot(frame, *row) for row in rows)]))
    assert found == score(RUNS) and f"Left out {len(rows)} of {24 + len(rows)} rows as summing" in " ".join(
        reference.notes
    )


def test_a_last_run_that_is_unlike_the_others_is_still_a_run():
    frame = NAMED.astype(object)
    frame.loc[23, "optimizer"] = None
    assert len(study(frame)[0].models) == len(study(RUNS.assign(lr=[*RUNS.lr[:23], "auto"]))[0].models) == 24


@pytest.mark.parametrize("last", ["runs/8.keras", ""])
def test_a_last_run_with_the_largest_of_every_setting_is_no_summary(last):
    grid = pd.DataFrame(itertools.product([0.01, 0.03, 0.1], [0.1, 0.2, 0.5]), columns=["lr", "dropout"])
    for frame in (grid, pd.DataFrame({"number": range(9), "seed": range(9)})):
        frame.insert(0, "checkpoint", [*(f"runs/{n}.keras" for n in range(8)), last])
        assert summary_rows(open_table(frame, Choices())) == set()


def test_tasks_with_an_empty_cell_a_total_and_a_condition():
    frame = pd.concat([RUNS.assign(task="a"), percent(RUNS).assign(task="b")], ignore_index=True)[["task", *RUNS]]
    frame.loc[3, "task"] = None
    frame = pd.concat([frame, pd.DataFrame([{"task": "Total", "train_acc": 47.8}])])
    (a, (first,)), (b, (second,)) = studies(frame, where=["train_acc>0.9"])
    assert (a.score(first.values), b.score(second.values)) == (score(RUNS.drop(3)), score(RUNS))
    assert "Left out 1 of 49 rows as having no task: row 5." in a.notes and "as summing up" in " ".join(a.notes)
    assert [reference.task for reference, _ in studies(frame, where=["task==B"])] == ["b"]


def test_a_test_size_beside_gaps_is_used_or_explained(pgdl):
    frame = RUNS.assign(gap=RUNS.train_acc - RUNS.test_acc)
    whole, derived = (
        api.compare_table(own, ["sharpness"], test_size=900) for own in (frame, frame.drop(columns="test_acc"))
    )
    assert derived.score_low[0] == pytest.approx(whole.score_low[0]) and derived.noise_ceiling[0] > 0
    frame.drop(columns=["train_acc", "test_acc"]).to_csv("runs.csv", index=False)
    text = " ".join(pgdl("compare", "--table", "runs.csv", "--measures", "sharpness", "--test-size", 900).text.split())
    assert "no intervals and no ceiling: a gap's sampling error depends on the test accuracy" in text


@pytest.mark.parametrize(
    ("where", "query"),
    [
        (["train_acc>0.995"], "train_acc > 0.995"),
        (["Train Acc > 99.5%"], "train_acc > 0.995"),
        (["train_acc>99,5"], "train_acc > 0.995"),
        ([f"test_acc>={RUNS.test_acc[0]}"], f"test_acc >= {RUNS.test_acc[0]}"),
        (["optimizer='Adam'", "width!=16.0"], "optimizer == 'adam' and width != 16"),
        (["lr<=1e-3"], "lr <= 0.001"),
        (["bn==true"], "bn"),
    ],
)
@pytest.mark.parametrize("frame", [RUNS, percent(RUNS), optuna(RUNS)], ids=["shares", "percent", "optuna"])
def test_where(frame, where, query):
    reference, _ = study(frame, where=where)
    chosen = RUNS.query(query)
    assert reference.gaps.tolist() == sorted(chosen.train_acc - chosen.test_acc) and "by --where" in reference.notes[1]


@pytest.mark.parametrize(
    ("where", "words"),
    [
        ("lr>0 and width>16", "is not one comparison"),
        ("lr", "is not one comparison"),
        ("depth>2", "has no column 'depth'"),
        ("lr>__import__('os')", "needs a number after >"),
        ("optimizer==adma", "has no finished run to use. Left out 24 of 24 rows by --where"),
        ("gap<0.5", "gap is in percent, so --where 'gap<0.5' is unclear"),
    ],
)
def test_a_condition_that_cannot_be_met_or_read(where, words):
    with pytest.raises(InputError, match=f"runs.csv: .*{re.escape(words)}"):
        study(RUNS.assign(gap=100 * (RUNS.train_acc - RUNS.test_acc)), where=[where])


def test_patterns(pgdl):
    frame = with_seeds().assign(epochs=9).rename(columns=lambda name: name if name in RESULTS else f"hp.{name}")
    frame = frame.assign(**{"complexity.l2[0]": frame.sharpness, "complexity.path": -frame.sharpness, "complexity": 1})
    frame.to_csv("runs.csv", index=False)
    flags = ("--measures", "complexity.*,*[0]", "--hyperparameters", "hp.*", "--where", "hp.seed<2")
    assert pgdl("compare", "--table", "runs.csv", *flags).status == 0
    rows = pd.read_csv("results/comparison.csv")
    assert list(rows.submission) == ["complexity.l2[0]", "complexity.path"]
    assert rows.score[0] == pytest.approx(score(with_seeds()[:48]))
    assert "has no column left that fits 'norm*'" in pgdl("compare", "--table", "runs.csv", "--measures", "norm*").text
    assert [entry.submission for entry in studies(optuna(RUNS), ["sharp*"])[0][1]] == ["user_attrs_sharpness"]
    assert [entry.submission for entry in studies(RUNS, ["*"], hyperparameters=SETTINGS)[0][1]] == ["sharpness"]


def test_a_task_and_its_table_share_one_count_of_looks(pgdl, data, tmp_path):
    def looks(*arguments):
        assert pgdl("compare", *arguments, "--out", "out").status == 0
        return pd.read_csv("out/comparison.csv").looks[0]

    values = np.random.default_rng(0).normal(size=(4, 8))
    folders = [
        write(tmp_path / f"m{n}/tiny.predict", dict(zip(TINY_VALUES, own, strict=True))).parent
        for n, own in enumerate(values)
    ]
    assert looks(*folders[:3], "--data", data, "--no-baseline") == 3
    table = pd.read_csv("out/values.csv", dtype=str).assign(new=values[3])
    table.to_csv("same.csv", index=False)
    table.drop(columns=["task", "model"])[::-1].to_csv("other.csv", index=False)
    assert looks("--table", "same.csv", "--measures", "m0") == 3
    assert looks("--table", "other.csv", "--measures", "m1,new") == 4
    assert looks(folders[3], "--data", data, "--no-baseline") == 4
    assert max(int(line.split()[-2]) for line in pgdl("history").text.splitlines()[2:6]) == 4


def test_a_minus_negates_a_measure_unless_it_is_part_of_the_name():
    frame = RUNS.assign(**{"-own": RUNS.sharpness})
    rows = api.compare_table(frame, ["sharpness", "-Sharpness", "-own"], luck=False).set_index("submission")
    assert rows.kendall_tau["sharpness"] == -rows.kendall_tau["-sharpness"] == rows.kendall_tau["-own"] != 0
    assert api.compare_table(RUNS, ["-sharp*"], luck=False).submission.tolist() == ["-sharpness"]


def test_swapped_accuracies_are_doubted():
    with pytest.warns(UserWarning, match="Check that the two are not swapped"):
        api.compare_table(RUNS, ["sharpness"], train_acc="test_acc", test_acc="train_acc", luck=False)


@pytest.mark.parametrize(
    ("words", "fix"), [(["sharpness", "margin"], "put commas and no spaces"), (["vpm"], "pgdl compare vpm --table")]
)
def test_measures_in_the_wrong_place_get_the_right_command(pgdl, words, fix):
    RUNS.to_csv("runs.csv", index=False)
    status, text = pgdl("compare", "--table", "runs.csv", "--measures", *words)
    assert status == 1 and fix in text
