"""A change recomputes what it affects, and nothing else."""

import os
import shutil
from concurrent.futures import Future

import pytest

from pgdl.submissions import staging
from pgdl_ingestion import cache, environment
from pgdl_ingestion.environment import Runtime
from pgdl_ingestion.outcome import Outcome, Status
from pgdl_ingestion.results import Run
from pgdl_ingestion.runner import Limits, Runner
from pgdl_ingestion.submission import read_submission
from pgdl_ingestion.tasks import find_tasks
from tests.support import TINY_VALUES


class CountingPool:
    """Stands in for the workers, and notes which models it is asked for."""

    def __init__(self, during_job):
        self.during_job, self.models = during_job, []

    def slots(self):
        return 1

    def submit(self, job):
        self.models.append(job.model)
        self.during_job(job)
        future = Future()
        future.set_result(dict.fromkeys(job.calls, Outcome(Status.DONE, 1.0)))
        return future


@pytest.fixture
def computed(data, probe, tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "_SETTLED_SECONDS", 0)  # so that files' remembered digests are in play

    def run(settings=None, keras=2, data=data, during_job=lambda job: None):
        pool, submission = CountingPool(during_job), read_submission(probe.folder, settings)
        runs = [Run("probe", find_tasks(data)[0].study, [submission.digest, Runtime(keras=keras).fingerprint()])]
        runner = Runner(cache.Cache(tmp_path / "cache"), Limits(), lambda run: None)
        runner.prepare(runs)
        runner.compute(runs, pool)
        return pool.models

    assert run() == list(TINY_VALUES)
    return run


def flip_a_byte(path):
    """Keeps the size and the modification time, as a copy with preserved times would."""
    before, content = path.stat(), bytearray(path.read_bytes())
    content[-1] ^= 1
    path.write_bytes(content)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_what_changes_nothing(computed, data, probe, tmp_path):
    (probe.folder / "__pycache__").mkdir()
    (probe.folder / "__pycache__/complexity.pyc").write_bytes(b"x")
    (probe.folder / "complexity.py").touch()
    assert computed() == computed(data=shutil.copytree(data, tmp_path / "moved")) == []


@pytest.mark.parametrize("file", ["config.json", "weights.hdf5", "weights_init.hdf5"])
def test_a_models_file_recomputes_that_model(computed, data, file):
    flip_a_byte(data / "input_data/tiny/model_3" / file)
    assert computed() == ["model_3"]


def test_what_recomputes_everything(computed, data, probe, tmp_path, monkeypatch):
    everything = list(TINY_VALUES)
    assert computed({"seed": 1}) == computed(keras=3) == everything
    flip_a_byte(data / "input_data/tiny/dataset_1/train/shard_2.tfrecord")
    assert computed() == everything
    (probe.folder / "table.csv").write_text("1")
    assert computed() == everything
    monkeypatch.setattr(environment, "visible_gpus", lambda: {"0": "Some GPU"})
    assert computed() == everything
    monkeypatch.setattr(environment, "__version__", "99")
    assert computed() == everything
    for package in ("tensorflow", "tf_keras"):
        (tmp_path / "site" / f"{package}-9.9.dist-info").mkdir(parents=True)
        monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
        assert computed() == everything
    assert computed() == []


def test_a_damaged_entry_is_computed_again(computed, tmp_path):
    next((tmp_path / "cache/values").rglob("*.json")).write_text('{"val')
    assert len(computed()) == 1


def test_a_value_is_not_kept_if_its_files_changed_meanwhile(computed, data):
    weights = data / "input_data/tiny/model_3/weights.hdf5"
    computed({"seed": 1}, during_job=lambda job: job.model == "model_3" and flip_a_byte(weights))
    flip_a_byte(weights)
    assert computed({"seed": 1}) == ["model_3"]


def test_editing_one_measure_leaves_the_baseline_alone(tmp_path, monkeypatch):
    package = shutil.copytree(staging.MEASURES_PACKAGE, tmp_path / "pgdl_measures")
    monkeypatch.setattr(staging, "MEASURES_PACKAGE", package)
    before = {name: staging.stage(name).digest for name in ("mixup_margin", "jacobian")}
    flip_a_byte(package / "measures/shared/first_layer.py")
    assert [staging.stage(name).digest == digest for name, digest in before.items()] == [False, True]


def test_clearing_removes_only_the_caches_files(computed, pgdl, tmp_path):
    (tmp_path / "cache/values/mine.json").write_text("{}")
    assert ": 8 finished values" in pgdl("cache").text and ": 0 finished values" in pgdl("cache", "--clear").text
    assert (tmp_path / "cache/values/mine.json").exists() and len(computed()) == 8
