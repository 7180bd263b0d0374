"""Usage: python -m benchmarks.gap_ablation [--data DIR] [--task TASK] [--out DIR]

Measures each part of gap_estimate, and keeps the parts in the output folder for the next run. Over the image tasks,
it then scores the measure without each part, and with its choices made on the other tasks.
"""

import itertools
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.study import tasks_and_output
from pgdl.resources import MEASURES_PACKAGE, cache_folder
from pgdl.tasks.selection import ScoredTask
from pgdl_ingestion.cache import Cache
from pgdl_ingestion.files import read_json, write_json
from pgdl_scoring.luck import Luck, level
from pgdl_scoring.ranks import kendall_tau

SOFTNESSES = ("0.001", "0.08", "0.15", "0.3")
OWN = "0.15"
SEED = 1  # not the seed on which the measure was designed
_ERROR_WEIGHT = 2  # in choosing, 5 points of error cost a tenth of the ceiling


def measure_parts(task: ScoredTask) -> list[dict[str, dict[str, float]]]:
    """Per model, reading and kind: the excess error."""
    from pgdl_ingestion.worker.dataset import load_dataset
    from pgdl_ingestion.worker.models import load_model
    from pgdl_measures.gap_estimate import answers, excess_error

    assert task.inputs is not None
    dataset, parts = load_dataset(list(task.inputs.shards)), []
    readings: dict[str, Any] = {**{text: (float(text), True) for text in SOFTNESSES}, "raw": (float(OWN), False)}
    for name in task.reference.models:
        found = answers(load_model(task.inputs.folder / name)[0], dataset, 51_200, True, SEED)
        parts.append({key: {kind: excess_error(found[kind], *how) for kind in found} for key, how in readings.items()})
    return parts


class Measured:
    def __init__(self, task: ScoredTask, file: Path) -> None:
        if not file.exists():
            write_json(file, {"models": measure_parts(task)})
        self.reference, self.parts, self.luck = task.reference, read_json(file)["models"], Luck(task.reference)
        self.ceiling = self.luck.noise_ceiling or 1.0

    def values(self, reading: str = OWN, kinds: Sequence[str] = ()) -> np.ndarray:
        from pgdl_measures.gap_estimate import combine

        return np.array([combine(model[reading], kinds) for model in self.parts])

    def plain_mean(self, kinds: Sequence[str]) -> np.ndarray:
        return np.array([np.mean([model[OWN][kind] for kind in kinds]) for model in self.parts])

    def score(self, values: np.ndarray) -> float:
        return float(self.reference.grid.scores(self.reference.gaps, values))

    def error(self, values: np.ndarray) -> float:
        return float(np.abs(values - self.reference.gaps).mean())

    def loss(self, values: np.ndarray) -> float:
        """The test accuracy lost by picking the model with the best estimate."""
        accuracy = self.reference.train_accuracy - self.reference.gaps
        return float(accuracy.max() - accuracy[np.argmax(self.reference.train_accuracy - values)])


def left_out(tasks: Sequence[Measured], kinds: Sequence[str]) -> list[np.ndarray]:
    """Each task's values, with the kinds and the softness that do best on the others."""
    subsets = [subset for size in range(1, len(kinds) + 1) for subset in itertools.combinations(kinds, size)]
    designs = list(itertools.product(SOFTNESSES, subsets))
    values = [[task.values(*design) for design in designs] for task in tasks]
    merits = np.array(
        [
            [task.score(v) / task.ceiling - _ERROR_WEIGHT * task.error(v) for v in row]
            for task, row in zip(tasks, values, strict=True)
        ]
    )
    return [row[(merits.sum(axis=0) - own).argmax()] for row, own in zip(values, merits, strict=True)]


def summary(tasks: Sequence[Measured], values: Iterable[np.ndarray]) -> str:
    scores, errors, losses = np.array(
        [(task.score(v), task.error(v), task.loss(v)) for task, v in zip(tasks, values, strict=True)]
    ).T
    ceilings = np.array([task.ceiling for task in tasks])
    return (
        f"{scores.sum() / ceilings.sum():.0%} of the ceiling, worst {(scores / ceilings).min():.0%}, "
        f"error {100 * errors.mean():.1f}, lost {100 * losses.mean():.2f}"
    )


def detail(task: Measured, values: np.ndarray) -> str:
    gaps, luck = task.reference.gaps, max(level(task.luck.shuffled_scores(values)), level(task.luck.grid_scores))
    return (
        f"{task.reference.task}: score {100 * task.score(values):.1f}, ceiling {100 * task.ceiling:.0f}, "
        f"luck {100 * luck:.1f}, tau {kendall_tau(gaps, values) or 0:.2f}, error {100 * task.error(values):.1f}, "
        f"bias {100 * np.mean(values - gaps):+.1f}, lost {100 * task.loss(values):.2f}"
    )


def report(tasks: Sequence[Measured]) -> None:
    kinds = [kind for kind in tasks[0].parts[0][OWN] if kind != "mirrored"]
    variants = {
        "the measure": [task.values() for task in tasks],
        **{f"without {one}": [task.values(OWN, [k for k in kinds if k != one]) for task in tasks] for one in kinds},
        **{f"{one} alone": [task.plain_mean([one]) for task in tasks] for one in kinds},
        "without the test for augmentation": [task.plain_mean(kinds) for task in tasks],
        "without recentring": [task.values("raw") for task in tasks],
        "with hard errors": [task.values(SOFTNESSES[0]) for task in tasks],
    }
    for name, values in variants.items():
        print(f"{name}: {summary(tasks, values)}")
    if len(tasks) > 1:
        values = left_out(tasks, kinds)
        print(f"left out: {summary(tasks, values)}", *map(detail, tasks, values), sep="\n  ")
        misses = np.concatenate([v - task.reference.gaps for task, v in zip(tasks, values, strict=True)])
        print("true minus estimated accuracy, 5th and 95th percentiles:", np.percentile(misses, [5, 95]).round(3))


def measured_tasks(usage: str) -> list[Measured]:
    chosen, out = tasks_and_output(usage)
    return [Measured(task, out / "gap_parts" / f"{task.name}-{_digest(task)}.json") for task in chosen]


def _digest(task: ScoredTask) -> str:
    """So that parts are measured again once the task is retrained or the code changes."""
    sources = [Path(__file__), *sorted(MEASURES_PACKAGE.glob("*.py"))]
    return Cache(cache_folder()).key(task.reference.digest, sources)[:12]


if __name__ == "__main__":
    measured = measured_tasks(__doc__)
    print(*(detail(task, task.values()) for task in measured), sep="\n")
    if images := [task for task in measured if "shifted" in task.parts[0][OWN]]:
        report(images)
