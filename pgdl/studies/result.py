"""What a comparison found, and what it was made from."""

from dataclasses import dataclass, field
from typing import Any

from pgdl.studies.contenders import Contender
from pgdl_ingestion.results import Run
from pgdl_scoring.assessment import TaskComparison


@dataclass
class Evaluation:
    names: list[str]  # of the contenders, in their order, then of an added baseline or a table's columns
    comparisons: list[TaskComparison] = field(default_factory=list)
    unscored: list[tuple[str, str]] = field(default_factory=list)  # submission and task
    variants: dict[str, list[str]] = field(default_factory=dict)  # the keys, for each contender that returns a dict
    contenders: list[Contender] = field(default_factory=list)
    tasks: list[Any] = field(default_factory=list)  # each a ScoredTask or a ScoredTable
    devices: dict[str, set[str]] = field(default_factory=dict)  # by contender
    skipped: dict[tuple[str, str], str] = field(default_factory=dict)  # the reason, by submission and task
    runs_left_out: int = 0  # that a study's loader failed on

    def note(self, name: str, task: str, run: Run | None, variants: list[str]) -> None:
        """How a contender fared on a task."""
        if run is not None:
            self.variants[name] = list(dict.fromkeys([*self.variants.get(name, ()), *variants]))
            self.devices[name] = {*self.devices.get(name, ()), *(own.device for own in run.outcomes.values())} - {""}
            if run.skipped:
                self.skipped[name, task] = run.skipped
            elif not run.is_scorable:
                self.unscored.append((name, task))

    @property
    def clean(self) -> bool:
        is_whole = bool(self.comparisons) and not (self.unscored or self.runs_left_out)
        return is_whole and not any(row.exceeded for task in self.comparisons for row in task.rows)

    @property
    def notes(self) -> list[str]:
        """On how a table was read."""
        return [note for comparison in self.comparisons for note in comparison.reference.notes]

    @property
    def reasons(self) -> list[str]:
        """For what was skipped."""
        return [
            f"Skipped {name} on {task}: {why.removeprefix(f'{name}: ').rstrip('.')}."
            for (name, task), why in self.skipped.items()
        ]
