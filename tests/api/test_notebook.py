"""Tasks, values and figures from Python."""

import shutil

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import pgdl as api
from tests.support import ROOT, TINY_IDS, run_script, with_warm_workers


def number(model, dataset):
    return model.get_weights()[1][0]


def test_a_tasks_table_models_and_data(data):
    task = api.load_task(data=data)
    assert list(task.table) == ["h0", "h1", "h2", "train_acc", "test_acc", "gap"]
    assert task.table.gap["model_10"] == pytest.approx(0.3) and number(task.model(10), None) == 10
    assert task.dataset() is task.dataset() and len(list(task.dataset())) == 60
    with pytest.raises(ValueError, match="has no model_7"):
        task.model("model_7")


def test_the_same_in_pytorch(data):
    pytest.importorskip("torch", reason="needs PyTorch: make setup TORCH=1")
    task = api.load_task("tiny", data)
    assert task.model(3, framework="torch")(task.dataset(framework="torch")[:5][0]).shape == (5, 3)
    assert list(api.values({"b": lambda model, _: model[0][0].bias[0]}, data, framework="torch").b) == TINY_IDS


@with_warm_workers
def test_values_go_into_compare_table_as_they_are_and_count_with_the_tasks_looks(data, tmp_path, pgdl):
    values = api.values(
        {"mine": number, "both": lambda *both: {"a": -number(*both), "b": 1}, "norm": "weight_norm"}, data
    )
    assert list(values)[5:] == ["gap", "mine", "both[a]", "both[b]", "norm"] and list(values.mine) == TINY_IDS
    assert len(api.attempts()) == 0
    rows = api.compare_table(values[::-1], out="out")
    assert rows.score[0] == 1 and set(rows.looks) == {4} and rows.noise_ceiling.notna().all()
    again = api.compare([number], data, baseline=False)
    assert (again.submission[0], again.score[0], again.looks[0]) == ("number", 1, 4)
    assert api.compare_table(values.drop("model_3"), ["mine"]).statistic[0] == "weighted"
    written = pd.read_csv("out/values.csv", index_col="model").drop(columns="task")
    pd.testing.assert_frame_equal(written, values, check_dtype=False)
    assert all(isinstance(figure, Figure) for figure in api.plot(values).values()) and "gap-tiny-mine" in api.plot(
        values
    )


def test_two_tasks_are_never_ranked_together(data, pgdl):
    for side in ("input_data", "reference_data"):
        shutil.copytree(data / side / "tiny", data / side / "other")
    values = api.values([number], data)
    assert list(api.compare_table(values, out="out").task) == ["other", "tiny"] and len(values) == 16
    assert pgdl("compare", "--table", "out/values.csv", "--measures", "number").status == 0
    assert pd.read_csv("results/comparison.csv").set_index("task").score.to_dict() == {"other": 1, "tiny": 1}


@pytest.mark.parametrize(("scale", "later_calls"), [(1, [2, 3, 4, 5, 10, 11]), (2, [2, *TINY_IDS])])
def test_an_interrupt_keeps_what_was_finished_unless_the_function_has_changed(data, scale, later_calls):
    state = {"scale": 1, "stop": 3, "calls": []}

    def mine(model, dataset):
        state["calls"].append(number(model, dataset))
        if state["calls"][-1] == state["stop"]:
            raise KeyboardInterrupt
        return state["scale"] * state["calls"][-1]

    with pytest.warns(UserWarning, match="Interrupted"):
        partial = api.values({"mine": mine, "later": number}, data)
    assert list(partial.mine.dropna()) == [0, 1, 2] and partial.later.isna().all()
    state.update(scale=scale, stop=None, calls=[])
    assert list(api.values([mine], data).mine) == [scale * n for n in TINY_IDS] and state["calls"] == later_calls


def test_a_functions_error_reaches_the_user(data):
    with pytest.raises(ZeroDivisionError, match="on tiny/model_0"):
        api.values([lambda model, dataset: 1 / 0], data)
    with pytest.raises(ValueError, match="gap is a column"):
        api.values({"gap": number}, data)


def test_the_users_keras_does_not_matter(data, monkeypatch):
    monkeypatch.delenv("TF_USE_LEGACY_KERAS")
    script = f"""import keras, numpy as np, pgdl
keras.mixed_precision.set_global_policy("mixed_float16")
print(pgdl.values({{"m": lambda model, data: model(next(iter(data.batch(1)))[0])[0, 0]}}, {str(data)!r}).m.sum())"""
    here = api.values({"m": lambda model, data: model(next(iter(data.batch(1)))[0])[0, 0]}, data).m.sum()
    assert float(run_script(script).text.split()[0]) == pytest.approx(here, rel=1e-5)


@with_warm_workers
def test_the_other_commands_results(data):
    assert api.sweep("train_error", {"examples": [5, 60]}, data).examples.tolist() == [5, 60]
    assert api.try_submission("vc_dimension", data).model.tolist() == ["model_0", "model_11"]
    assert api.check(api.pack("weight_norm:seed=1"), data).problems == []
    assert api.stats()["sizes"]["Hoeffding"] == 18_445 and isinstance(api.stats()["figure"], Figure)
    value, figure = api.inspect_model(0, data=data, batches=3)
    assert np.isfinite(value) and isinstance(figure, Figure)
    assert "jacobian" in set(api.list_measures().measure) and api.list_tasks(data).task[0] == "tiny"


@pytest.mark.tutorial
def test_the_example_notebook(tmp_path, monkeypatch):
    import nbclient
    import nbformat

    monkeypatch.delenv("TF_USE_LEGACY_KERAS")
    notebook = nbclient.execute(nbformat.read(ROOT / "examples/workbench.ipynb", 4), str(tmp_path), timeout=400)
    assert "image/png" in notebook.cells[-1].outputs[-1].data and (tmp_path / "results/comparison.tex").exists()
