"""--jobs, and --scheduler on a real loopback cluster."""

import contextlib
import io
import os

import distributed
import psutil
import pytest

from pgdl.studies.running import Computation, RunOptions
from pgdl.submissions.staging import stage
from pgdl_ingestion.runner import Limits
from pgdl_ingestion.tasks import find_tasks
from tests.ingestion.test_survival import HANG
from tests.support import TINY_IDS, TINY_VALUES, ingest, read, wait_until, with_numpy_workers

# Models 0 and 1 each wait for the other to start, which only two workers can satisfy.
MEET = "import os, time\nwhile len(open(os.environ['PROBE_CALLS']).readlines()) < 2: time.sleep(0.05)"

ALL_THREADS = "assert not {'OMP_NUM_THREADS', 'MKL_NUM_THREADS', 'OPENBLAS_NUM_THREADS'} & set(os.environ)"


@with_numpy_workers
def test_jobs_get_one_gpu_each(data, probe, tmp_path, monkeypatch):
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho '0, GPU-aaa, Some GPU'; echo '1, GPU-bbb, Some GPU'\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    probe.inject(dict.fromkeys([0, 1], MEET + "\nprint('given', os.environ['CUDA_VISIBLE_DEVICES'])"))
    assert ingest(data, tmp_path / "out", probe.folder, "--jobs", 2, "--timeout", 100).status == 0
    assert list(read(tmp_path / "out/tiny.predict").items()) == list(TINY_VALUES.items())
    log = (tmp_path / "out/ingestion.log").read_text()
    assert len(probe.workers()) == 2 and "GPU-aaa" in log and "GPU-bbb" in log


def run_submission(submission, tasks, out, options):
    computation = Computation([submission], [task.study for task in tasks], options)
    computation.compute(out, {submission.name: out})
    return computation.runs[submission.name]


@pytest.fixture
def cluster(probe):
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as running:
        yield running


@pytest.mark.cluster
def test_a_cluster_gives_the_local_values_and_survives_a_killed_worker(cluster, data, probe, tmp_path, monkeypatch):
    tasks, remote = find_tasks(data), RunOptions(scheduler=cluster.scheduler_address)
    kill_dask_worker = "import os\nif not os.path.exists('dead'): open('dead', 'w'); os.kill(os.getppid(), 9); " + HANG
    probe.inject({0: MEET, 1: MEET + f"\nprint('from afar'); {ALL_THREADS}", 4: kill_dask_worker})
    (run,) = run_submission(stage(probe.folder), tasks, tmp_path / "out", remote)
    assert run.predictions() == TINY_VALUES and sorted(probe.models()) == sorted([*TINY_IDS, 4])
    assert 2 <= len(probe.workers()) <= 3 and "from afar" in (tmp_path / "out/ingestion.log").read_text()
    wait_until(
        lambda: not any(psutil.pid_exists(p) and psutil.Process(p).status() != "zombie" for p in probe.workers())
    )

    probe.inject({0: HANG})
    hung = RunOptions(scheduler=cluster.scheduler_address, limits=Limits(budget=0.7))
    with contextlib.redirect_stderr(io.StringIO()) as told:
        run_submission(stage(probe.folder, {"seed": 1}), tasks, tmp_path / "hung", hung)
    assert 'File "complexity.py", line 10' in told.getvalue().partition("It is now at:")[2][:300]

    fractal = stage("fractal", {"batches": 5})
    (far,) = run_submission(fractal, tasks, tmp_path / "far", remote)
    monkeypatch.setenv("PGDL_CACHE_DIR", str(tmp_path / "another cache"))
    (near,) = run_submission(fractal, tasks, tmp_path / "near", RunOptions())
    assert far.complete and far.predictions() == near.predictions()
