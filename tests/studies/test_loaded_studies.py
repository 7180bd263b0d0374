"""`compare --table --load`, on models that are plain functions, so that no framework has to start."""

import itertools
import os
import re
import shlex
import shutil
import sys
import textwrap
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pgdl as api
from pgdl.tables.numbers import rows_as_dicts
from pgdl.tables.sheet import Sheet
from tests.networks.checks import needs_torch
from tests.support import ROOT, row_of, run, write_submission

LOADER = """
    import importlib, os, sys
    import numpy as np
    import pgdl
    sys.path.append("src")

    def load(run):
        with open("loads", "a") as log:
            print(run["number"], os.getpid(), file=log)
        wrong = int(open(run["checkpoint"]).read()) + len(os.listdir(run["folder"]))
        inputs, labels = importlib.import_module("helper").examples(wrong)
        scale = np.nan if wrong == 99 else 3
        return (lambda batch: scale * batch), pgdl.Examples((inputs, labels), kind="vectors")
"""
HELPER = """
    import numpy as np

    def examples(wrong, count=100):
        inputs = np.random.default_rng(0).normal(size=(count, 2))
        return inputs, inputs.argmax(1) ^ (np.arange(count) < wrong)
"""
OWN = """
    import os

    def complexity(model, dataset, shift=0):
        inputs, labels = dataset.data
        fault = os.readlink("fault") if os.path.islink("fault") else ""  # no cache follows a link's text
        exec(fault, {"wrong": (model(inputs).argmax(1) != labels).sum(), "os": os})
        return {"plain": float(labels.sum()) + shift, "negative": -float(labels.sum())}
"""
COMPARE = ("compare", "--table", "runs.csv", "--load", "study.py:load", "--shuffles", 50)
ERRORS = [number / 100 for number in range(8)]


@pytest.fixture
def study():
    """Run n has n wrong labels. It gives the loads since it was last asked, as pairs of a run and a process."""
    Path("src").mkdir()
    Path("study.py").write_text(textwrap.dedent(LOADER))
    Path("src/helper.py").write_text(textwrap.dedent(HELPER))
    write_submission(Path("mine"), OWN)
    frame = pd.DataFrame(itertools.product([0.1, 0.2], [8, 16], ["adam", "sgd"]), columns=["lr", "width", "optimizer"])
    frame = frame.assign(number=range(8), train_acc=0.8, test_acc=0.7 - frame.index / 50, sharpness=np.cos(frame.index))
    frame.assign(checkpoint=[f"{n}.txt" for n in range(8)], folder=[f"run{n}" for n in range(8)]).to_csv(
        "runs.csv", index=False
    )
    for number in range(8):
        Path(f"{number}.txt").write_text(str(number))
        Path(f"run{number}").mkdir()

    def loads():
        lines = Path("loads").read_text().splitlines() if Path("loads").exists() else []
        Path("loads").write_text("")
        return [tuple(map(int, line.split())) for line in lines]

    return loads


def values():
    return pd.read_csv("results/values.csv").sort_values("gap")


def test_a_whole_study_in_one_command(pgdl, study):
    measures = "train_error", "gap_estimate:passes=600", "weight_norm", "mine:shift=1"
    result = pgdl(*COMPARE, *measures, "--measures", "sharpness", "--baseline", "sharpness")
    assert result.status == 0, result.text
    found = values()
    assert found.train_error.tolist() == ERRORS and found.sharpness.tolist() == pytest.approx(np.cos(range(8)))
    assert (found["mine (shift=1)[plain]"] + found["mine (shift=1)[negative]"] == 1).all()
    assert row_of(result.text, "runs", "train_error")[2] == "100.00" and "gap_estimate (passes=600)" in found
    assert row_of(result.text, "runs", "weight_norm")[2] == "skipped"
    assert "Skipped weight_norm on runs: this measure needs the model" in Path("results/report.html").read_text()
    assert (
        "sharpness: a column" in (text := Path("results/statement.txt").read_text()) and "train_error: built in" in text
    )
    loads = study()  # once for the built-in measures, and once for the submission
    assert [number for number, _ in loads] == [*range(8)] * 2 and len(
        {process for _, process in loads} - {os.getpid()}
    ) == 2


def test_a_run_that_does_not_load_or_has_diverged_is_left_out_and_named(pgdl, study):
    Path("3.txt").unlink()
    Path("5.txt").write_text("99")
    result = pgdl(*COMPARE, "train_error", "mine", "--jobs", 2)
    assert result.status == 1 and values().train_error.tolist() == [0, 0.01, 0.02, 0.04, 0.06, 0.07]
    report = Path("results/report.html").read_text()
    assert "Left out 3.txt, which could not be measured (load: FileNotFoundError" in report and "diverged" in report
    assert 'study.py", line' in result.text
    Path("3.txt").write_text("3")
    assert "7 of 8 models (6 cached)" in pgdl(*COMPARE, "train_error").text


@pytest.mark.parametrize(
    ("fault", "words"), [("os.abort()", "the worker crashed"), ("import time; time.sleep(99)", "stopped after 1 s")]
)
def test_a_measure_that_crashes_or_hangs_fails_alone_and_goes_on_later(pgdl, study, fault, words):
    os.symlink(f"if wrong == 4: {fault}", "fault")
    result = pgdl(*COMPARE, "mine", "--measures", "sharpness", "--timeout", 1)
    assert result.status == 1 and words in result.text and row_of(result.text, "runs", "mine")[2] == "failed"
    assert len(values()) == len(study()) == 8
    os.unlink("fault")
    result = pgdl(*COMPARE, "mine")
    assert result.status == 0 and "8 of 8 models (7 cached)" in result.text


@pytest.mark.parametrize(
    ("source", "flags", "words"),
    [
        ("def load(run): return 1", (), "Return the pair (model, train_data)"),
        ("import absent", (), "study.py: cannot be imported: ModuleNotFoundError"),
        ("def other(run): ...", (), "study.py: has no function load"),
        ("", ("--load", "absent.py:load"), "give a file that exists and a function"),
        ("", ("--test-acc", "absent"), "has no column 'absent'"),
        ("", ("--baseline", "absent"), "not among the measures"),
        (textwrap.dedent(LOADER), ("--set", "example=3"), "there is no setting 'example'"),
    ],
)
def test_faults_are_named(pgdl, study, source, flags, words):
    Path("study.py").write_text(source)
    result = pgdl(*COMPARE, "train_error", *flags)
    assert result.status == 1 and words in result.text and len(study()) <= 3


def test_python_has_the_same_with_a_file_or_a_function(study):
    def load(run):
        inputs = np.random.default_rng(0).normal(size=(100, 2))
        return (lambda batch: batch), (inputs, inputs.argmax(1) ^ (np.arange(100) < run["number"]))

    def constant(model, data):
        return 1

    for table, loader in (("runs.csv", "study.py:load"), (pd.read_csv("runs.csv"), load)):
        with pytest.warns(UserWarning, match="Skipped vpm"):
            found = api.compare_table(table, ["train_error", "vpm", "sharpness", constant], load=loader, out="results")
        assert (
            set(found.submission) == {"train_error", "sharpness", "constant"}
            and values().train_error.tolist() == ERRORS
        )
    assert "helper" not in sys.modules


def test_a_row_has_its_cells_as_they_were_written():
    columns = {"id": ["007", "12"], "path": ["a.pt", "A.pt"], "norm": ["none", "batch"], "wd": ["0", "0.1"]}
    columns |= {"width": ["64.0", ""], "scale": ["1.0", "2.0"], "depth": ["2", "1,000,000"], "flip": ["True", "false"]}
    first, second = rows_as_dicts(Sheet("table", columns, [2, 3]))
    assert repr(list(first.values())) == "['007', 'a.pt', 'none', 0.0, 64, 1.0, 2, True]"
    assert repr(list(second.values())) == "['12', 'A.pt', 'batch', 0.1, None, 2.0, 1000000, False]"


@pytest.mark.parametrize(
    ("cells", "accuracies", "expected"),
    [
        (["256,128", "64,32"], ["0.9", "0.8"], None),
        (["256,128", "512,256"], ["1", "1"], None),
        (["256,128,128", "64"], ["0.9", "0.8"], None),
        (["256 128", "512 256"], ["0.9", "0.8"], None),
        (["1234e56", "12345e6"], ["0.9", "0.8"], None),
        (["0.01", "1e-3"], ["0.9", "0.8"], [0.01, 0.001]),
        (["5e4", "100e3"], ["0.9", "0.8"], [5e4, 1e5]),
        (["50,000", "16,384"], ["0.9", "0.8"], [50_000, 16_384]),
        (["0,5", "64,32"], ["0,9", "0,8"], [0.5, 64.32]),
    ],
)
def test_a_list_or_a_commit_is_no_number(cells, accuracies, expected):
    rows = rows_as_dicts(Sheet("table", {"cell": cells, "train_acc": accuracies}, [2, 3]))
    assert repr([row["cell"] for row in rows]) == repr(expected or cells)


@pytest.mark.tutorial
def test_the_tutorial_goes_from_twelve_text_classifiers_to_a_report(pgdl, tmp_path):
    needs_torch()
    shutil.copytree(ROOT / "examples/text_study", tmp_path, dirs_exist_ok=True)
    train, compare = map(
        shlex.split, re.findall(r"```sh\n(.*?)```", (ROOT / "docs/text_study.md").read_text(), re.DOTALL)
    )
    assert run(sys.executable, *train[1:]).status == 0
    result = pgdl(*compare[1:])
    assert result.status == 0 and "Skipped" not in result.text, result.text
    found, table = pd.read_csv("results/values.csv").set_index("model"), pd.read_csv("runs.csv").set_index("checkpoint")
    assert len(found) == 12 and (1 - found.train_error).to_dict() == pytest.approx(table.train_acc.to_dict())
    assert "confidence" in Path("results/report.html").read_text()


def test_each_task_of_a_table_is_a_study_and_rows_that_do_not_count_are_not_loaded(pgdl, study):
    frame = pd.read_csv("runs.csv")
    failed = frame[:1].assign(test_acc=None, number="lost", task="a")
    pd.concat([frame.assign(task="a"), failed, frame[::-1].assign(task="b")]).to_csv("runs.csv", index=False)
    Path("study.py").write_text(
        textwrap.dedent(LOADER).replace("wrong = ", "wrong = run['number'] * (run['task'] == 'b') + ")
    )
    assert pgdl(*COMPARE, "train_error").status == 0 and len(study()) == 16
    assert values().groupby("task").train_error.apply(list).to_dict() == {"a": ERRORS, "b": [2 * e for e in ERRORS]}


def test_a_row_that_hangs_is_shown_and_a_rerun_takes_it_last(study, pgdl, tmp_path):
    own = write_submission(tmp_path / "own", OWN)
    os.symlink("import time; wrong == 1 and time.sleep(1000)", "fault")
    assert " of runs, 5 times its share" in pgdl(*COMPARE, own, "--budget", 0.5).text
    os.unlink("fault")
    study()
    assert pgdl(*COMPARE, own).status == 0 and int(study()[-1][0]) == 1


def test_a_submission_that_imports_a_helper_can_still_call_pgdl(study, pgdl):
    source = """
        import pgdl
        from pgdl_measures.sampling import per_task

        def complexity(model, dataset):
            return pgdl.measure("train_error", model, dataset)
    """
    assert pgdl(*COMPARE, write_submission(Path("calling"), source)).status == 0
    assert list(pd.read_csv("results/values.csv").calling) == pytest.approx(ERRORS)


@pytest.mark.parametrize(
    ("flags", "words"),
    [(("--timeout", 1), "load: stopped after 1 s"), (("--budget", 0.1, "--timeout", 2), "It is now at")],
)
def test_a_loader_that_hangs_is_shown_and_stopped(pgdl, study, flags, words):
    hanging = "    while run['number'] == 2: pass\n    wrong = "
    Path("study.py").write_text(textwrap.dedent(LOADER).replace("    wrong = ", hanging))
    result = pgdl(*COMPARE, "mine", *flags)
    assert result.status == 1 and re.search(rf'{words}.*\n.*\n? *File ".*study.py", line 10', result.text)
    assert "Left out 2.txt" in result.text and len(values()) == 7


def test_a_timeout_stops_a_loader_or_a_measure_that_is_a_function(study, capsys):
    def load(run):
        while run["number"] == 2:
            pass
        return (lambda batch: batch), (np.eye(2), np.arange(2))

    def hangs(model, data):
        while True:
            pass

    given = {"table": "runs.csv", "load": load, "where": "number<6", "hyperparameters": ["lr"]}
    assert api.values(["train_error"], timeout=1, **given).train_error.isna().tolist() == [n == 2 for n in range(6)]
    assert re.search(r"stopped after 1 s(.|\n)*in load", capsys.readouterr().err)
    with pytest.raises(ValueError, match="hangs failed"):
        api.values([hangs], timeout=0.05, **given)


def test_try_and_sweep_take_a_table(pgdl, study):
    table = (*COMPARE[1:5], "--where", "width=8", "--hyperparameters", "lr,optimizer")
    result = pgdl("try", "train_error", *table)
    assert result.status == 0 and re.search(r"(?s)0.txt: 0 in.*5.txt: 0.05 in.*All 4 models", result.text)
    assert re.search(r"4.txt: -?\d+ in", pgdl("try", "mine[negative]", *table, "--model", "4.txt").text)
    study()
    result = pgdl("sweep", "train_error", "--grid", "examples=10,100", *table)
    assert result.status == 0 and row_of(result.text, "examples=100")[1] == "100.00*" and len(study()) == 4
    assert values()["train_error (examples=100)"].tolist() == [0, 0.01, 0.04, 0.05]


def test_hyperparameters_in_doubt_stop_a_comparison_before_any_load_but_not_a_try(pgdl, study):
    searched = dict(zip(["lr", "wd", "dropout"], np.random.default_rng(0).random((3, 8)), strict=True))
    pd.read_csv("runs.csv").assign(**searched).to_csv("runs.csv", index=False)
    assert "In doubt: " in pgdl(*COMPARE, "train_error").text and not study()
    assert pgdl("try", "train_error", *COMPARE[1:5]).status == 0


def test_values_sweeps_and_plots_take_a_table_in_python(study):
    given = {"table": "runs.csv", "load": "study.py:load", "hyperparameters": ["lr", "width", "optimizer"]}
    Path("3.txt").unlink()
    frame = api.values({"error": "train_error", "minus": "mine[negative]"}, **given)
    assert list(frame) == ["lr", "width", "optimizer", "train_acc", "test_acc", "gap", "error", "minus"]
    assert frame.error.fillna(0.03).tolist() == ERRORS and np.isnan(frame.minus["3.txt"]) and api.attempts().empty
    assert api.compare_table(frame, luck=False).kendall_tau[0] == 1
    assert api.sweep("train_error", {"examples": [100]}, **given).score.tolist() == [1]
    assert "gap-runs-train_error" in api.plot(given.pop("table"), ["train_error"], luck=False, **given)


def test_a_function_that_returns_a_dict_has_a_row_for_each_key(study):
    def errors(model, data):
        wrong = np.sum(model(data.data[0]).argmax(1) != data.data[1])
        return {"up": wrong, "down": -wrong}

    found = api.compare_table("runs.csv", {"my": errors}, load="study.py:load", baseline="my[up]")
    assert found.set_index("submission").verdict.to_dict() == {"my[up]": "baseline", "my[down]": "backwards"}
    with pytest.raises(ValueError, match=r"not one row. Choose from: errors\[up\]"):
        api.compare_table("runs.csv", [errors], load="study.py:load", baseline="errors")


def test_a_submission_with_an_old_copy_of_the_helpers_keeps_it_and_is_checked_all_the_same(pgdl, study):
    source = "from pgdl_measures.sampling import old\ncomplexity = lambda model, data: old(data.data[1])"
    write_submission(Path("copied"), source)
    write_submission(Path("copied/pgdl_measures"), "", __init__="", sampling="old = sum")
    assert pgdl(*COMPARE, "copied").status == 0 and "(8 cached)" in pgdl(*COMPARE, "copied").text
    assert api.measure("copied", None, api.Examples((None, [1, 2]))) == 3
    Path("2.txt").write_text("60")
    assert "the table's is 80.0%" in pgdl(*COMPARE, "copied").text


def test_a_column_of_lists_does_not_unsettle_the_tables_numbers():
    sheet = Sheet("table", {"widths": ["64,32"], "size": ["1,000"], "train_acc": ["0.9"]}, [2])
    assert rows_as_dicts(sheet) == [{"widths": "64,32", "size": 1000, "train_acc": 0.9}]
