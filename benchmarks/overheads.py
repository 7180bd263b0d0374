"""Runs against the latest release, also with next to no passes: the rest is what a user with a GPU waits for."""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from tensorflow.python.framework import constant_op

from benchmarks.release import run_python, unpack_release
from pgdl.resources import SHIPPED
from pgdl.submissions.catalogue import MEASURES, measure_module
from pgdl_ingestion.files import read_json
from pgdl_ingestion.tasks import Task
from pgdl_ingestion.worker.dataset import load_dataset
from pgdl_ingestion.worker.models import load_model

_CALLS = ("fractal", "jacobian", "vc_dimension", "fractal:batches=1", "boundary_scaling:passes=512")
_ROUNDS = 3


def against_the_release(task: Task, scratch: Path, calls: Sequence[str]) -> Iterator[str]:
    """The two take turns, and the best round of each counts."""
    for call in calls or _CALLS:
        rounds = [[_run(task, code, call) for code in (SHIPPED, unpack_release(scratch))] for _ in range(_ROUNDS)]
        np.testing.assert_allclose(rounds[0][0][1], rounds[0][1][1], rtol=1e-4)
        now, before = (min(seconds for seconds, _ in runs) for runs in zip(*rounds, strict=True))
        yield f"{call}: {now:.3f} s per model, {now / before:.2f}x the release's {before:.3f} s"


def _run(task: Task, code: Path, call: str) -> tuple[float, list[float]]:
    """The seconds per model in a real run, with the work per task; and the values."""
    with tempfile.TemporaryDirectory() as folder:
        run_python(Path(folder), code, "-m", "pgdl", "score", call, "--no-baseline", f"--data={task.folder.resolve()}")
        (results,) = Path(folder).glob("results/*/scores.json")
        values = read_json(results.with_name(f"{task.name}.predict"))
        return read_json(results)["Duration"] / len(values), list(values.values())


def bytes_copied(task: Task) -> Iterator[str]:
    """Of the host arrays that become tensors while a task's second model is measured."""
    convert, sizes = constant_op.convert_to_eager_tensor, []

    def counting(value: Any, *arguments: Any, **keywords: Any) -> Any:
        sizes.append(value.nbytes if isinstance(value, np.ndarray) else 0)
        return convert(value, *arguments, **keywords)

    first, second = (load_model(task.folder / name)[0] for name in task.models[:2])
    yield f"the model's weights: {sum(array.nbytes for array in second.get_weights()) / 1e6:.2f} MB"
    for name in MEASURES:
        complexity, dataset = measure_module(name).complexity, load_dataset(list(task.shards))
        complexity(first, dataset)
        sizes.clear()
        with mock.patch.object(constant_op, "convert_to_eager_tensor", counting):
            complexity(second, dataset)
        yield f"{name}: {sum(sizes) / 1e6:.2f} MB copied per model"
