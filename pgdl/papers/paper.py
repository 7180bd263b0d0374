"""The fractal paper's Table 1, on any tasks."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from pgdl.studies.evaluating import Evaluation
from pgdl.studies.sweeping import sweep
from pgdl.submissions.catalogue import SAMPLE
from pgdl.submissions.staging import stage_measure

# Table 1 of Alexiev (2020): batches, batch size and the upper quantile, with the scores on each task.
PUBLISHED = {
    (100, 128, 0.3): {"task1_v4": 0.041, "task2_v1": 0.020},
    (100, 128, 0.5): {"task1_v4": 0.026, "task2_v1": 0.018},
    (150, 128, 0.5): {"task1_v4": 0.026, "task2_v1": 0.011},
    (150, 128, 0.3): {"task1_v4": 0.033, "task2_v1": 0.020},
    (100, 96, 0.3): {"task1_v4": 0.027, "task2_v1": 0.020},
}
PUBLISHED_JACOBIAN = {"task1_v4": 0.0094, "task2_v1": 0.031}


def paper_table(settings: Mapping[str, Any], seeds: Sequence[int], compare: Callable[..., Evaluation]) -> Any:
    """A cell for each row of PUBLISHED, and the evaluation."""
    rows = [dict(zip(("batches", "batch_size", "high_quantile"), row, strict=True)) for row in PUBLISHED]
    return sweep(stage_measure(SAMPLE, settings), rows, seeds, compare)
