"""Scores one submission under many settings and seeds."""

import itertools
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pgdl.evaluation import Evaluation, evaluate
from pgdl.running import RunOptions
from pgdl.selection import ScoredTask
from pgdl_ingestion.submission import Submission
from pgdl_scoring.assessment import Assessment


@dataclass(frozen=True)
class Cell:
    """One combination of settings."""

    settings: Mapping[str, Any]
    rows: dict[str, list[Assessment]]  # by task, one per seed; a task in which any seed failed is absent

    def mean(self, task: str) -> float:
        return statistics.fmean(row.score for row in self.rows[task])

    def spread(self, task: str) -> float | None:
        """The standard deviation across seeds."""
        return statistics.stdev(row.score for row in self.rows[task]) if len(self.rows[task]) > 1 else None

    @property
    def average(self) -> float:
        return statistics.fmean(map(self.mean, self.rows))


def combinations(grid: Mapping[str, Sequence[Any]]) -> list[dict[str, Any]]:
    return [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]


def sweep(
    submission: Submission,
    settings: Sequence[Mapping[str, Any]],
    seeds: Sequence[int],
    tasks: Sequence[ScoredTask],
    out: Path,
    options: RunOptions,
) -> tuple[list[Cell], Evaluation]:
    """Without seeds, each combination runs once, with the submission's own."""
    seedings = [{"seed": seed} for seed in seeds] or [{}]
    variants = [
        replace(submission, settings={**submission.settings, **cell, **seeding})
        for cell in settings
        for seeding in seedings
    ]
    evaluation = evaluate(variants, tasks, out, options)
    rows = {(row.submission, row.task): row for task in evaluation.comparisons for row in task.rows if not row.exceeded}
    cells = []
    for index, cell in enumerate(settings):
        names = evaluation.names[index * len(seedings) : (index + 1) * len(seedings)]
        finished = [t.reference.task for t in tasks if all((name, t.reference.task) in rows for name in names)]
        cells.append(Cell(cell, {task: [rows[name, task] for name in names] for task in finished}))
    return cells, evaluation
