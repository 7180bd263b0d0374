import gc
import os
import shlex
import shutil
import subprocess
import sys
import zipfile
from types import SimpleNamespace

import hypothesis
import pytest

os.environ["TF_USE_LEGACY_KERAS"] = "1"
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
if "PYTEST_XDIST_WORKER" in os.environ:  # each has one core, on which more threads would only wait for each other
    for library in ("OMP_NUM", "OPENBLAS_NUM", "MKL_NUM", "TF_NUM_INTRAOP", "TF_NUM_INTEROP"):
        os.environ.setdefault(f"{library}_THREADS", "1")

from pgdl_ingestion.worker.backend import without_collections
from tests import support
from tests.workers import warm

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=60,
    database=None,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """As in the worker, the collector is kept away from the frameworks' millions of objects."""
    gc.set_threshold(20_000)
    with without_collections():
        return (yield)


@pytest.fixture(autouse=True, scope="module")
def survivors_frozen():
    """And from what later imports and traces leave for good, since pgdl collects after each model."""
    yield
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def figures_only_where_marked(request, monkeypatch):
    """They are most of a small comparison's time."""
    if not any(map(request.node.get_closest_marker, ("figures", "tutorial"))):
        monkeypatch.setattr("pgdl.reports.writing._write_figures", lambda *_: None)


@pytest.fixture(autouse=True)
def private_folders(tmp_path, monkeypatch):
    """No test sees the user's cache, history or credentials, or can reach the live platform by default."""
    monkeypatch.setenv("PGDL_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("PGDL_STATE_DIR", str(tmp_path / "state"))
    monkeypatch.setenv("CODABENCH_URL", "not-an-address")
    for name in ("CODABENCH_TOKEN", "CODABENCH_USERNAME", "CODABENCH_PASSWORD"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def tiny_original(tmp_path_factory):
    data = tmp_path_factory.mktemp("tiny")
    support.write_task(data, "tiny")
    return data


@pytest.fixture
def data(tiny_original, tmp_path):
    """A data folder of the test's own, with the task `tiny`."""
    return shutil.copytree(tiny_original, tmp_path / "data")


@pytest.fixture
def probe(tmp_path, monkeypatch):
    return support.Probe(tmp_path, monkeypatch)


@pytest.fixture
def numpy_workers(tmp_path_factory, monkeypatch):
    """Workers start as they really do, and have NumPy in TensorFlow's place."""
    python, backend = tmp_path_factory.mktemp("numpy") / "python", support.ROOT / "tests/workers/numpy_backend"
    path = f"{shlex.quote(str(backend))}${{PYTHONPATH:+:$PYTHONPATH}}"
    python.write_text(f'#!/bin/sh\nPGDL_TEST_PYTHON="$0" PYTHONPATH={path} exec {shlex.quote(sys.executable)} "$@"\n')
    python.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(python))


@pytest.fixture
def warm_workers(monkeypatch):
    """The workers that this process starts have TensorFlow imported already."""
    forking = SimpleNamespace(**{**vars(subprocess), "Popen": warm.popen})
    monkeypatch.setattr("pgdl_ingestion.process.subprocess", forking)


@pytest.fixture(scope="session")
def shared():
    if not (support.SHARED / "golden").is_dir():
        pytest.skip("needs the real tasks and expected values in ../shared")
    return support.SHARED


@pytest.fixture(scope="session")
def cifar(shared, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cifar")
    with zipfile.ZipFile(shared / "cifar_tasks.zip") as archive:
        archive.extractall(folder)
    return folder


@pytest.fixture
def pgdl(capfd):
    """Runs the pgdl command in this process."""
    from pgdl.cli import main

    def run(*arguments):
        capfd.readouterr()
        status = main([str(argument) for argument in arguments])
        return support.Result(status, "".join(capfd.readouterr()))

    return run


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium"):
        pytest.skip("needs chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))
