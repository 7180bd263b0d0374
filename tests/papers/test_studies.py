import re
from dataclasses import replace

import pytest

from pgdl.papers import paper, textbook
from pgdl.studies.contenders import Predictions
from pgdl.studies.sweeping import Cell
from tests.support import TINY_VALUES, row_of, with_warm_workers

PNG = b"\x89PNG"


def test_paper_sets_the_published_figures_beside_ours(data, pgdl, monkeypatch):
    asked = []

    def sweep_without_running(submission, settings, seeds, compare):
        asked.extend(settings)
        evaluation = replace(compare.__self__, baseline="jacobian").compare(
            [Predictions("jacobian", {"task1_v4": TINY_VALUES})]
        )
        return [Cell(cell, {"task1_v4": evaluation.comparisons[0].rows}) for cell in settings], evaluation

    for side in ("input_data", "reference_data"):
        (data / side / "tiny").rename(data / side / "task1_v4")
    monkeypatch.setattr(paper, "sweep", sweep_without_running)
    text = pgdl("paper", "--data", data).text
    assert len(asked) == 5 and {"batches": 100, "batch_size": 96, "high_quantile": 0.3} in asked
    assert row_of(text, "Jacobian")[-2:] == ["100.00", "0.94"]
    assert row_of(text, "Fractal", "dimension", "150", "128", "[0.01,", "0.3]")[-2:] == ["100.00", "3.30"]


@with_warm_workers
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
