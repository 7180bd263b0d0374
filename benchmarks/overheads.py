"""What a model costs beside its passes, which is what a user with a GPU waits for."""

import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from tensorflow.python.framework import constant_op

from benchmarks.release import run_python, unpack_release
from pgdl.resources import SHIPPED
from pgdl.submissions.catalogue import MEASURES, measure_module
from pgdl_ingestion.tasks import Task
from pgdl_ingestion.worker.dataset import load_dataset
from pgdl_ingestion.worker.models import load_model

_CALLS = {
    "a submission that returns 0": ("", "0"),
    "fractal, batches=1": ("import fractal", "fractal.complexity(model, dataset, batches=1)"),
    "boundary_scaling, passes=512": (
        "from pgdl_measures import boundary_scaling",
        "boundary_scaling.complexity(model, dataset, passes=512)",
    ),
}
_CLOCKED = """
import time
{}

def complexity(model, dataset):
    value = {}
    print("clock", time.perf_counter(), value, flush=True)
    return value
"""


def against_the_release(task: Task, scratch: Path) -> Iterator[str]:
    for title, parts in _CALLS.items():
        (now, values), (before, released) = (
            _per_model(task, code, _CLOCKED.format(*parts)) for code in (SHIPPED, unpack_release(scratch))
        )
        np.testing.assert_allclose(values, released, rtol=1e-4)
        yield f"{title}: {now:.3f} s per model, {before / now:.2f}x faster than {before:.3f} s"


def _per_model(task: Task, code: Path, source: str) -> tuple[float, np.ndarray]:
    """From the end of the first model's call to the end of the last one's, in a real run; and the values."""
    with tempfile.TemporaryDirectory() as name:
        folder, entry = Path(name), Path(name, "entry")
        shutil.copytree(code / "sample_code_submission", entry)
        (entry / "complexity.py").rename(entry / "fractal.py")
        (entry / "complexity.py").write_text(source)
        (folder / "data").mkdir()
        (folder / "data" / task.name).symlink_to(task.folder.resolve())
        program = code / "ingestion_program"
        run_python(folder, code, str(program / "ingestion.py"), "data", "out", str(program), "entry")
        lines = (folder / "out/ingestion.log").read_text().splitlines()
    clocks, values = np.array([line.split()[1:] for line in lines if line.startswith("clock ")], float).T
    return float(np.diff(clocks).mean()), values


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
