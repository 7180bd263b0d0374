"""The verbs that score, and those around them."""

import csv
import re
import shlex
import shutil

import pytest

from pgdl import history, textbook
from pgdl.catalogue import MEASURES
from pgdl.commands import paper
from pgdl.evaluation import Predictions, evaluate
from pgdl.resources import DEMO_TASK
from pgdl.selection import input_tasks, scored_tasks
from pgdl.sweeping import Cell
from tests.support import ROOT, TINY_VALUES, read, run, write, write_submission

PNG = b"\x89PNG"


def row_of(text, *words):
    (row,) = (line.split() for line in text.splitlines() if line.split()[: len(words)] == list(words))
    return row


def test_score_prints_one_table_counts_the_looks_and_scores_no_failed_run(data, probe, pgdl, tmp_path):
    result = pgdl("score", probe.folder, "--data", data, "--out", probe.folder / "out")
    assert result.status == 0 and row_of(result.text, "tiny", "jacobian")[-1] == "baseline"
    assert row_of(result.text, "tiny", "probe")[2] == "100.00" and "clears" in result.text
    assert read(probe.folder / "out/probe/tiny.predict") == TINY_VALUES
    assert read(probe.folder / "out/probe/scores.json")["task_tiny_score"] == 1

    probe.inject({})
    assert pgdl("score", probe.folder, "--data", data, "--out", probe.folder / "out").status == 0 and not probe.calls()
    assert pgdl("compare", probe.folder / "out/probe", "--data", data).status == 0  # the same look, as bare values
    assert [attempt.submission for attempt in history.attempts()] == ["probe"]

    probe.inject({3: "1 / 0"})
    result = pgdl("score", probe.folder, "--data", data, "--set", "scale=-1")
    assert result.status == 1 and "ZeroDivisionError" in result.text and re.search(r"scale=-1\) +failed", result.text)
    assert not list(tmp_path.glob("results/probe*/scores.*")) and len(history.attempts()) == 1
    probe.inject({})
    assert "runs backwards" in pgdl("score", probe.folder, "--data", data, "--set", "scale=-1").text
    assert re.search(r"probe +\w{8} +scale=-1 +2 ", pgdl("history").text)


def test_compare_goes_on_past_a_broken_submission_and_keeps_namesakes_apart(data, pgdl, tmp_path):
    write(tmp_path / "a/mine/tiny.predict", TINY_VALUES)
    write(tmp_path / "b/mine/tiny.predict", dict.fromkeys(TINY_VALUES, 0))
    write_submission(tmp_path / "broken", "import absent")
    result = pgdl("compare", "broken", "a/mine", "b/mine", "--data", data, "--baseline", "mine #2")
    assert result.status == 1 and "broken failed on tiny" in (tmp_path / "results/report.html").read_text()
    with (tmp_path / "results/comparison.csv").open() as stream:
        verdicts = {row["submission"]: row["verdict"] for row in csv.DictReader(stream)}
    assert verdicts == {"mine": "better", "mine #2": "baseline"}


def test_the_demo_steps_back_and_a_task_can_be_set_aside(data, pgdl):
    def chosen(*names):
        return [task.name for task in input_tasks(data, names)]

    for name in (DEMO_TASK, "task2_v1"):
        shutil.copytree(data / "input_data/tiny", data / "input_data" / name)
    assert chosen() == ["task2_v1", "tiny"] and chosen("2", DEMO_TASK) == [DEMO_TASK, "task2_v1"]
    assert pgdl("data", "set-aside", "tiny", "--data", data).status == 0
    assert chosen() == ["task2_v1"] and chosen("tiny") == ["tiny"] and "Set aside: tiny" in pgdl("history").text
    assert pgdl("data", "restore", "tiny").status == 0 and chosen() == ["task2_v1", "tiny"]


def test_sweep_finds_the_winner_and_its_command_runs(data, pgdl, tmp_path):
    source = """
        def complexity(model, dataset, mode="", seed=0):
            number = model.get_weights()[1][0]
            return number if mode == "it's good" else (number * (seed + 2)) % 3
    """
    entry = write_submission(tmp_path / "my entry", source)
    result = pgdl("sweep", entry, "--data", data, "--grid", "mode=bad,it's good", "--seeds", 2)
    assert result.status == 0 and "100.00 +- 0.00" in result.text and "best of k = 4" in result.text
    command = shlex.split(re.search("pgdl pack.*", result.text)[0])
    assert pgdl(*command[1:]).status == 0
    assert row_of(pgdl("score", "submission.zip", "--data", data).text, "tiny", "submission")[2] == "100.00"


def test_paper_sets_the_published_figures_beside_ours(data, pgdl, monkeypatch):
    asked = []

    def sweep_without_running(submission, settings, seeds, tasks, out, options):
        asked.extend(settings)
        evaluation = evaluate([Predictions("jacobian", {"task1_v4": TINY_VALUES})], tasks, out, options, "jacobian")
        return [Cell(cell, {"task1_v4": evaluation.comparisons[0].rows}) for cell in settings], evaluation

    for side in ("input_data", "reference_data"):
        (data / side / "tiny").rename(data / side / "task1_v4")
    monkeypatch.setattr(paper, "sweep", sweep_without_running)
    text = pgdl("paper", "--data", data).text
    assert len(asked) == 5 and {"batches": 100, "batch_size": 96, "high_quantile": 0.3} in asked
    assert row_of(text, "Jacobian")[-2:] == ["100.00", "0.94"]
    assert row_of(text, "Fractal", "dimension", "150", "128", "[0.01,", "0.3]")[-2:] == ["100.00", "3.30"]


def test_stats_gives_the_textbooks_figures(data, pgdl, tmp_path):
    text = pgdl("stats", "--data", data, "--inputs", 99, "--train-size", 10_000).text
    for words in (
        "deviations: 10,000",
        "theorem: 9,604",
        "Hoeffding: 18,445",
        "simulated -0.50, CLT -0.50, Hoeffding -0.50",
    ):
        assert words in text
    assert re.search(r"coin flips on 1,000 examples: 0\.56", text) and "examples: 0.1015" in text
    assert "the networks of tiny, on 60 training examples: 5.5 to 5.5" in text
    assert (tmp_path / "results/stats.png").read_bytes().startswith(PNG)
    assert textbook.expected_best(2, 1) == pytest.approx(0.75)


def test_inspect_draws_what_the_measure_computes(data, pgdl, tmp_path):
    text = pgdl("inspect", 10, "--data", data, "--set", "batches=4").text
    of_data, of_mixup = map(float, re.findall(r"D2 = ([\d.]+)", text))
    assert float(re.search(r"M = ([\d.]+)", text)[1]) == pytest.approx(abs(1 - of_mixup / of_data), abs=1e-3)
    assert (tmp_path / "results/inspect.png").read_bytes().startswith(PNG)
    assert "has no model_7" in pgdl("inspect", 7, "--data", data).text


def test_measures_lists_every_one(pgdl):
    assert [line.split()[0] for line in pgdl("measures").text.splitlines()[2:]] == list(MEASURES)


def test_make_passes_values_as_text(monkeypatch):
    for inherited in ("MAKEFLAGS", "ARGS"):  # from `make test ARGS=...`
        monkeypatch.delenv(inherited, raising=False)
    awkward = "it's $HOME `x` $(shell false); é"
    printed = run("make", "-n", "-C", ROOT, "score", f"SUBMISSION={awkward}", "DATA=a b", "SET=x=1 y=2", "GPU=0").text
    command = next(line for line in printed.splitlines() if "pgdl score" in line)
    assert shlex.split(command)[2:] == [awkward, "--data=a b", "--set=x=1", "--set=y=2"]


def test_input_data_may_be_a_link_to_another_disk(data, tmp_path):
    (data / "input_data").symlink_to((data / "input_data").rename(tmp_path / "elsewhere"))
    assert [task.reference.task for task in scored_tasks(data, [])] == ["tiny"]
