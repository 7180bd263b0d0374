"""The textbook's VC bound, for a task's networks."""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from pgdl.papers.textbook import vc_bound
from pgdl.studies.running import Computation, RunOptions
from pgdl.submissions.staging import stage_measure
from pgdl_ingestion.tasks import Task
from pgdl_scoring.sample_size import count_records


def network_bounds(tasks: Sequence[Task], confidence: float) -> Iterator[tuple[str, int, list[float]]]:
    """Each task's name, training examples and bounds by model. A task in which a model failed is left out."""
    computation = Computation([stage_measure("vc_dimension")], [task.study for task in tasks], RunOptions())
    with tempfile.TemporaryDirectory() as out:
        computation.compute(Path(out), {})
    for task, run in zip(tasks, computation.runs["vc_dimension"], strict=True):
        if run.complete:
            examples = sum(map(count_records, task.shards))
            yield (
                task.name,
                examples,
                [vc_bound(float(own), examples, confidence) for own in run.predictions().values()],
            )
