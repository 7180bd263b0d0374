"""Time and memory of whole runs, each with an empty cache of its own."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest import mock

from benchmarks.measures import timed
from benchmarks.synthetic import IMAGES, synthetic_task
from pgdl.studies.running import Computation, RunOptions
from pgdl.submissions.staging import stage_measure
from pgdl_ingestion.submission import Submission
from pgdl_ingestion.tasks import Task

# A new dataset object misses every per-task cache.
_PLAIN = """
import fractal, tensorflow as tf

def predict_eagerly(model, inputs, precision):
    return tf.concat([tf.argmax(model(inputs[i : i + 128]), 1) for i in range(0, len(inputs), 128)], 0)

fractal.predict_labels = predict_eagerly

def complexity(model, dataset):
    return fractal.complexity(model, dataset.take(-1))
"""
_WATCHED = """
import os, psutil, fractal

def complexity(model, dataset, **settings):
    fractal.complexity(model, dataset, **settings)
    print("memory", os.getpid(), psutil.Process().memory_info().rss, 1024 * int(
        next(line for line in open("/proc/self/status") if line.startswith("VmHWM")).split()[1]))
    return 0
"""


def whole_run_against_the_plain_version(task: Task) -> Iterator[str]:
    (ours, values, _), (plain, plain_values, _) = (
        _run(stage_measure("fractal"), task),
        _run(_around_fractal(_PLAIN), task),
    )
    assert all(abs(values[model] - plain_values[model]) < 1e-3 for model in task.models)
    yield f"a whole fractal run: {ours:.1f} s, {plain / ours:.1f}x faster than the plain version"


def rerun_against_the_first_run(task: Task) -> Iterator[str]:
    with tempfile.TemporaryDirectory() as scratch:
        variables = {**os.environ, "PGDL_CACHE_DIR": scratch, "PGDL_STATE_DIR": scratch}
        command = [
            sys.executable,
            "-X",
            "importtime",
            "-m",
            "pgdl",
            "score",
            f"--data={task.folder}",
            f"--out={scratch}",
        ]
        (first, _), (second, done) = (
            timed(lambda: subprocess.run(command, env=variables, check=True, capture_output=True, text=True))
            for _ in range(2)
        )
    imports = "imports" if "tensorflow" in done.stderr else "does not import"
    yield f"a rerun: {second:.2f} s, {first / second:.0f}x faster than the first ({first:.0f} s); {imports} TensorFlow"


def peak_memory(task: Task) -> Iterator[str]:
    yield f"the worker's peak memory: {max(reading[2] for reading in _watch(task)[1]) / 1e9:.2f} GB"


def memory_at_full_size(scratch: Path) -> Iterator[str]:
    for architecture in ("Task 1", "Task 2"):
        _, readings = _watch(synthetic_task(scratch, architecture, models=1))
        yield f"{architecture}: peak memory {readings[-1][2] / 1e9:.2f} GB"
    _, readings = _watch(synthetic_task(scratch, "Task 1", models=200), batches=1)  # 100 batches would take an hour
    yield f"Task 1, one batch a model: {_flatness(readings)}"


def growth_with_the_job(scratch: Path) -> Iterator[str]:
    runs = [
        _watch(synthetic_task(scratch, "small", *size))
        for size in ((20, IMAGES // 10), (20, IMAGES), (200, IMAGES // 10))
    ]
    (base_seconds, base), *larger = runs
    for what, (seconds, readings) in zip(("examples", "models"), larger, strict=True):
        peak = max(reading[2] for reading in readings) / base[-1][2]
        yield f"ten times the {what}: {seconds / base_seconds:.2f}x the time, {peak:.2f}x the peak memory"
    yield f"small models, default settings: {_flatness(runs[-1][1])}"


def _flatness(readings: list[list[int]]) -> str:
    workers = len({reading[0] for reading in readings})
    early, late = readings[4][1] / 1e6, readings[-1][1] / 1e6
    return f"{early:.0f} MB at model 5, {late:.0f} MB at model {len(readings)}; workers: {workers}"


def _watch(task: Task, **settings: Any) -> tuple[float, list[list[int]]]:
    """The run's seconds, and after each model the worker's id, its memory and its peak so far."""
    seconds, _, log = _run(replace(_around_fractal(_WATCHED), settings=settings), task)
    return seconds, [list(map(int, line.split()[1:])) for line in log.splitlines() if line.startswith("memory ")]


def _around_fractal(source: str) -> Submission:
    files = stage_measure("fractal").files
    return Submission("wrapped", {**files, "fractal.py": files["complexity.py"], "complexity.py": source.encode()})


def _run(submission: Submission, task: Task) -> tuple[float, dict[str, Any], str]:
    with tempfile.TemporaryDirectory() as scratch, mock.patch.dict(os.environ, PGDL_CACHE_DIR=scratch):
        computation = Computation([submission], [task.study], RunOptions())
        seconds, (run,) = timed(computation.compute, Path(scratch), {})[0], computation.runs[submission.name]
        assert run.complete
        return seconds, run.predictions(), Path(scratch, "loading.log").read_text()
