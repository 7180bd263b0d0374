"""The textbook's VC bound, for a task's networks."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from pgdl.papers.textbook import vc_bound
from pgdl.studies.running import Computation, RunOptions
from pgdl.submissions.staging import stage_measure
from pgdl_ingestion.tasks import Task
from pgdl_scoring.sample_size import count_records


class NetworkBounds(NamedTuple):
    task: str
    examples: int
    bounds: list[float]  # one per model


def network_bounds(tasks: Sequence[Task], confidence: float) -> list[NetworkBounds]:
    """A task in which a model failed is left out."""
    computation, found = Computation([stage_measure("vc_dimension")], [task.study for task in tasks], RunOptions()), []
    with tempfile.TemporaryDirectory() as out:
        computation.compute(Path(out), {})
    for task, run in zip(tasks, computation.runs["vc_dimension"], strict=True):
        if run.complete:
            examples = sum(map(count_records, task.shards))
            bounds = [vc_bound(float(size), examples, confidence) for size in run.predictions().values()]
            found.append(NetworkBounds(task.name, examples, bounds))
    return found
