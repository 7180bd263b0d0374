"""`pgdl compare` on bare predictions: the CSV, and the report in a real browser."""

import csv
import shutil

import numpy as np
import pytest

from tests.support import grid_configs, write_predictions, write_reference

TASKS = ("<script>alert(1)<", "=1+1")


@pytest.fixture
def out(tmp_path, pgdl):
    rng = np.random.default_rng(0)
    gaps = rng.uniform(0.1, 0.3, 24)
    configs = grid_configs((2, 3, 4), gaps)
    for config in configs.values():
        config["hparams"]["@<b>$x$"] = config["hparams"].pop("h0")
    for task in TASKS:
        write_reference(tmp_path / "data", task, configs)
        write_predictions(tmp_path / "good", task, np.exp(50 * gaps + rng.normal(size=24)))
        write_predictions(tmp_path / "+backwards", task, -gaps)
        write_predictions(tmp_path / "constant", task, [0] * 24)
        write_predictions(tmp_path / "late", task, ["EXCEEDED"] * 24)
    result = pgdl("compare", "good", "+backwards", "constant", "late", "--data", "data", "--out", "out")
    assert "+backwards runs backwards on =1+1" in result.text
    return tmp_path / "out"


def rows_of(path):
    with path.open(newline="") as stream:
        return list(csv.DictReader(stream))


def test_the_csv_has_a_row_per_submission_and_task_and_names_stay_text(out):
    rows = rows_of(out / "comparison.csv")
    assert len(rows) == 8 and {row["task"] for row in rows} == {TASKS[0], "'=1+1"}
    backwards = next(row for row in rows if row["submission"] == "'+backwards")
    assert float(backwards["kendall_tau"]) == -1 and float(backwards["p_value"]) < 0.001
    assert float(backwards["chance_p95"]) < float(backwards["score"]) < 1 and float(backwards["noise_ceiling"]) > 0
    assert (backwards["seconds"], backwards["verdict"], backwards["looks"]) == ("", "", "3")
    assert "'@<b>$x$" in {row["hyperparameter"] for row in rows_of(out / "hyperparameters.csv")}
    model = rows_of(out / "accuracies.csv")[0]
    assert float(model["hoeffding_low"]) < float(model["clt_low"]) < float(model["test_acc"])


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
def test_the_report_in_a_browser(out):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        events = []
        for event in ("request", "dialog", "pageerror"):
            page.on(event, lambda happened: events.append(happened))
        page.goto((out / "report.html").as_uri())
        assert [event.url for event in events] == [(out / "report.html").as_uri()]
        assert page.locator("section").first.inner_text().startswith("Verdict")
        assert set(page.locator("h3").all_inner_texts()) == set(TASKS) and page.locator("script").count() == 0
        for width in (1366, 360):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width

        plots = page.locator(".plots").first
        for name, colours in (("h2", 4), ("@<b>$x$", 2)):
            plots.locator("label", has_text=name).locator("input").check()
            fills = plots.locator("circle").evaluate_all("dots => dots.map(dot => getComputedStyle(dot).fill)")
            assert len(fills) == 3 * 24 and len(set(fills)) == colours
