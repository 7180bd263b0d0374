"""One runner takes a task and a table alike: in this process, with --jobs, and on Dask."""

import contextlib
from pathlib import Path

import distributed
import pytest

import pgdl as api
from pgdl_ingestion import runner
from pgdl_ingestion.cache import Cache
from pgdl_ingestion.results import Run
from pgdl_ingestion.tasks import Loader, Study
from pgdl_measures.data import rows
from pgdl_measures.data.examples import TrainingSet
from tests.ingestion.test_cache import CountingPool
from tests.support import TINY_IDS, read, with_numpy_workers, with_warm_workers, write_submission

NUMBER = "def complexity(model, dataset): return model.get_weights()[1][0]"
LOADER = """
import types

def load(run):
    return types.SimpleNamespace(get_weights=lambda: [0, [int(open(run["name"]).read())]]), run["name"]
"""


@pytest.fixture(params=["task", "table"])
def models(request, data):
    """The arguments that choose the same eight numbered models in either form."""
    if request.param == "task":
        return {"data": data}
    table = api.load_task(data=data).table.rename_axis("name")
    for name, number in zip(table.index, TINY_IDS, strict=True):
        Path(name).write_text(str(number))
    Path("study.py").write_text(LOADER)
    return {"table": table, "load": "study.py:load"}


@contextlib.contextmanager
def workers(kind):
    if kind == "jobs":
        yield {"jobs": 2}
        return
    Path("elsewhere").mkdir()
    with contextlib.chdir("elsewhere"):
        cluster = distributed.LocalCluster(n_workers=1, host="127.0.0.1", dashboard_address=None)
    with cluster:
        yield {"scheduler": cluster.scheduler_address}


def test_in_this_process(models):
    assert list(api.values({"n": lambda model, _: model.get_weights()[1][0]}, **models).n) == TINY_IDS


@with_numpy_workers
@pytest.mark.parametrize("kind", ["jobs", pytest.param("dask", marks=pytest.mark.cluster)])
def test_in_workers_and_then_from_the_cache(models, kind, capsys):
    write_submission(Path("n"), NUMBER)
    with workers(kind) as where:
        for cached in (0, 8):
            assert list(api.values(["n"], **models, **where).n) == TINY_IDS
            assert f"8 of 8 models ({cached} cached)" in capsys.readouterr().err


@with_warm_workers
def test_built_in_measures_share_each_load_of_a_tasks_model_and_keep_their_values(data, pgdl):
    names = [
        "weight_norm",
        "train_error:examples=20",
        "train_error",
        "classical[l2]:draws=1",
        "classical[params]:draws=1",
    ]
    assert pgdl("compare", *names, "--data", data, "--no-baseline", "--no-luck").status == 0
    assert Path("results/loading.log").read_text().count("--- ") == 8
    task = api.load_task(data=data)
    expected = api.measure(names, task.model(4), task.dataset())
    folders = (
        "weight_norm",
        "train_error_examples=20",
        "train_error",
        "classical_l2_draws=1",
        "classical_params_draws=1",
    )
    assert [read(f"results/{name}/tiny.predict")["model_4"] for name in folders] == pytest.approx([*expected.values()])
    assert len(api.attempts()) == 5 and ": 32 finished values" in pgdl("cache").text


@with_numpy_workers
def test_a_variant_is_named_wherever_a_measure_is(data, probe, pgdl):
    probe.inject(dict.fromkeys(TINY_IDS, "result = {'up': number, 'down': -number}"))
    result = pgdl("score", "probe[side]", "--data", data, "--no-baseline")
    assert result.status == 1 and "no variant 'side': the measure returns the keys up, down" in result.text
    assert probe.models() == [0]
    assert list(api.compare(["probe[up]", "probe[down]"], data, baseline="probe[up]").kendall_tau) == [1, -1]
    assert api.sweep("probe[up]", {"seed": [0]}, data, baseline=False).score.tolist() == [1]
    assert list(api.try_submission("probe[down]", data).value) == [0, -11]
    assert api.check("probe[up]", data).problems == []
    assert list(api.values({"z": api.pack("probe[down]", data=data)}, data).z) == [-number for number in TINY_IDS]


def test_a_large_tasks_changes_are_reported_together_and_none_is_lost(tmp_path, monkeypatch):
    now, reports = [0.0], []
    monkeypatch.setattr(runner.time, "monotonic", lambda: now[0])
    runs = [Run("mine", Study("large", Loader(), {str(number): tmp_path for number in range(300)}))]
    running = runner.Runner(Cache(tmp_path), runner.Limits(), lambda run: reports.append(len(run.outcomes)))
    running.prepare(runs)
    running.compute(runs, CountingPool(lambda job: now.__setitem__(0, now[0] + 2**-7)))
    assert reports == [0, 129, 258, 300]


def test_measures_that_share_a_worker_share_a_bound_on_what_they_keep(monkeypatch):
    monkeypatch.setattr(rows, "KEPT_BYTES", 400)
    monkeypatch.setattr(rows, "_kept", type(rows._kept)())
    stand_in = rows.Rows(100, (), lambda which: which)
    kept = [TrainingSet().kept(stand_in)[0] for _ in range(4)]
    assert [own is stand_in for own in kept] == [False, False, False, True]
    del kept
    assert TrainingSet().kept(stand_in)[0] is not stand_in
