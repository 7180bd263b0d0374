"""The fractal paper's Table 1, on any tasks."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from pgdl.studies.result import Evaluation
from pgdl.studies.sweeping import Cell, sweep
from pgdl.submissions.catalogue import BASELINE, SAMPLE
from pgdl.submissions.staging import stage_measure
from pgdl_scoring.assessment import Assessment

# Table 1 of Alexiev (2020): batches, batch size and the upper quantile, with the scores on each task.
PUBLISHED = {
    (100, 128, 0.3): {"task1_v4": 0.041, "task2_v1": 0.020},
    (100, 128, 0.5): {"task1_v4": 0.026, "task2_v1": 0.018},
    (150, 128, 0.5): {"task1_v4": 0.026, "task2_v1": 0.011},
    (150, 128, 0.3): {"task1_v4": 0.033, "task2_v1": 0.020},
    (100, 96, 0.3): {"task1_v4": 0.027, "task2_v1": 0.020},
}
PUBLISHED_JACOBIAN = {"task1_v4": 0.0094, "task2_v1": 0.031}


class PaperTable(NamedTuple):
    cells: list[Cell]  # one for each row of PUBLISHED
    baselines: dict[str, Assessment]  # by task
    published: dict[str, list[float]]  # by task: the baseline's score, then each row's
    evaluation: Evaluation


def paper_table(settings: Mapping[str, Any], seeds: Sequence[int], compare: Callable[..., Evaluation]) -> PaperTable:
    rows = [dict(zip(("batches", "batch_size", "high_quantile"), row, strict=True)) for row in PUBLISHED]
    cells, evaluation = sweep(stage_measure(SAMPLE, settings), rows, seeds, compare)
    baselines = {row.task: row for task in evaluation.comparisons for row in task.rows if row.submission == BASELINE}
    published = {
        task: [jacobian, *(scores[task] for scores in PUBLISHED.values())]
        for task, jacobian in PUBLISHED_JACOBIAN.items()
    }
    return PaperTable(cells, baselines, published, evaluation)
