"""Small tasks and submissions, made on the spot."""

import contextlib
import io
import itertools
import json
import subprocess
import sys
import textwrap
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared"
INGESTION = ROOT / "ingestion_program" / "ingestion.py"
SCORING = ROOT / "scoring_program" / "score.py"

TINY_IDS = [0, 1, 2, 3, 4, 5, 10, 11]
TINY_VALUES = {f"model_{number}": float(number) for number in TINY_IDS}


with_numpy_workers = pytest.mark.usefixtures("numpy_workers")
with_warm_workers = pytest.mark.usefixtures("warm_workers")


class Result(NamedTuple):
    status: int
    text: str


def run(*command, **options):
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, timeout=500, **options)
    return Result(done.returncode, done.stdout + done.stderr)


def run_script(script, **options):
    """In a new interpreter, without the collections that slow a framework's start and end."""
    start = "import atexit, gc; gc.disable(); atexit.register(gc.freeze)"
    return run(sys.executable, "-c", f"{start}\n{script}", **options)


def ingestion_command(data, out, submission, *flags):
    return [str(word) for word in (sys.executable, INGESTION, data, out, INGESTION.parent, submission, *flags)]


def ingest(data, out, submission, *flags):
    """The kit's command line, in this process."""
    from pgdl_ingestion.cli import main

    with io.StringIO() as text, contextlib.redirect_stdout(text), contextlib.redirect_stderr(text):
        return Result(main(ingestion_command(data, out, submission, *flags)[2:]), text.getvalue())


def read(path):
    return json.loads(Path(path).read_text())


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content, indent=1))
    return path


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the awaited state never came"
        time.sleep(0.05)


def grid_configs(sizes, gaps, ids=None, test_size=10_000):
    from pgdl.tasks.writing import model_configs

    runs = {}
    for index, (cell, gap) in enumerate(zip(itertools.product(*map(range, sizes)), gaps, strict=True)):
        metrics = {"train_acc": 1.0, "test_acc": 1 - float(gap), **({"test_size": test_size} if test_size else {})}
        runs[ids[index] if ids else index] = {f"h{i}": value for i, value in enumerate(cell)}, metrics
    return model_configs(runs)


def write_reference(data, task, configs):
    return write(data / "reference_data" / task / "model_configs.json", configs)


def write_predictions(folder, task, values):
    write(folder / f"{task}.predict", {f"model_{index}": value for index, value in enumerate(values)})
    return folder


def write_task(data, name, seed=0):
    """Eight dense networks on 4-vectors. A model's first bias is its id, so that a test's submission knows it."""
    from pgdl.tasks.writing import TaskWriter, stack_config
    from pgdl_ingestion.worker.models import build_model

    rng, writer = np.random.default_rng(seed), TaskWriter.in_place(data, name)
    inputs, shards = rng.normal(size=(60, 4)), writer.inputs / "dataset_1" / "train"
    for shard, rows in ((10, slice(40, 60)), (2, slice(20, 40)), (0, slice(0, 20))):
        writer.examples("train", inputs[rows], inputs[rows, :3].argmax(1))
        (shards / "shard_0.tfrecord").rename(shards / f"shard_{shard}.tfrecord")

    layers = [{"layer_name": "Dense", "units": 6.0, "activation": "tanh"}, {"layer_name": "Dense", "units": 3}]
    model = build_model(layers, [4])
    for number, initial in itertools.product(TINY_IDS, (True, False)):
        weights = [rng.normal(size=array.shape) for array in model.get_weights()]
        weights[1][0] = -1 if initial else number
        model.set_weights(weights)
        writer.model(f"model_{number}", stack_config(layers, [4]), model, initial)
    write_reference(data, name, grid_configs((2, 2, 2), 0.1 + 0.02 * np.array(TINY_IDS), TINY_IDS))


def write_submission(folder, source, **others):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "complexity.py").write_text(textwrap.dedent(source))
    (folder / "metadata").write_text("")
    for name, content in others.items():
        (folder / f"{name}.py").write_text(textwrap.dedent(content))
    return folder


class Probe:
    """A submission that returns the model's id and logs each call. Faults lie in a link's text, so it stays cached."""

    SOURCE = """
        import json, os

        def complexity(model, dataset, scale=1.0, seed=0):
            number = int(model.get_weights()[1][0])
            with open(os.environ["PROBE_CALLS"], "a") as calls:
                print(number, os.getpid(), file=calls)
            faults = json.loads(os.readlink(os.environ["PROBE_FAULTS"]))
            scope = {"result": number * scale, "number": number, "kept": KEPT, "dataset": dataset}
            exec(faults.get(str(number), ""), scope)
            return scope["result"]

        KEPT = []
    """

    def __init__(self, scratch, monkeypatch):
        self.folder = write_submission(scratch / "probe", self.SOURCE)
        self._calls, self._faults = scratch / "calls", scratch / "faults"
        monkeypatch.setenv("PROBE_CALLS", str(self._calls))
        monkeypatch.setenv("PROBE_FAULTS", str(self._faults))
        self.inject({})

    def inject(self, code_by_model):
        """Also forgets the calls so far."""
        self._faults.unlink(missing_ok=True)
        self._faults.symlink_to(json.dumps(code_by_model))
        self._calls.write_text("")

    def calls(self):
        return [tuple(map(int, line.split())) for line in self._calls.read_text().splitlines()]

    def models(self):
        return [model for model, _ in self.calls()]

    def workers(self):
        return {process for _, process in self.calls()}


def row_of(text, *words):
    """The words of the one printed line that starts with these."""
    (row,) = (line.split() for line in text.splitlines() if line.split()[: len(words)] == list(words))
    return row


# Settings that make the costly measures quick.
QUICK_SETTINGS = {
    "fractal": {"batches": 3},
    "dbi_mixup": {"mixup_batches": 1},
    "boundary_scaling": {"passes": 1500},
    "gap_estimate": {"passes": 768, "refit": False},
    "augment_margin": {"examples": 30},
    "pac_bayes_flatness": {"draws": 2, "examples": 64},
    "adaptive_sharpness": {"examples": 16, "steps": 2},
    "constrained_margin": {"examples": 8, "components": 1},
    "gi_score": {"examples": 64, "steps": 2},
    "hessian": {"examples": 8, "tolerance": 0.2},
}
