"""What a comparison found, and what it was made from."""

from dataclasses import dataclass, field

from pgdl.evaluation.contenders import Contender
from pgdl.tasks.selection import ScoredTask
from pgdl_scoring.assessment import TaskComparison


@dataclass
class Evaluation:
    names: list[str]  # of the contenders, in their order, then of an added baseline
    comparisons: list[TaskComparison] = field(default_factory=list)
    unscored: list[tuple[str, str]] = field(default_factory=list)  # submission and task
    variants: dict[str, list[str]] = field(default_factory=dict)  # the keys, for each contender that returns a dict
    contenders: list[Contender] = field(default_factory=list)
    tasks: list[ScoredTask] = field(default_factory=list)
    devices: dict[str, set[str]] = field(default_factory=dict)  # by contender

    @property
    def clean(self) -> bool:
        return not self.unscored and not any(row.exceeded for task in self.comparisons for row in task.rows)
