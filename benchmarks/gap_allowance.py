"""Usage: python -m benchmarks.gap_allowance --data DIR [--task TASK] [--out DIR]

On tasks with many training images: gap_estimate's error without its allowance, with it, and with the cost of a disguise
chosen on the other tasks.
"""

import numpy as np

from benchmarks.gap_ablation import Measured, measured_tasks

COSTS = np.arange(41) / 200


def with_allowance(task: Measured, cost: float) -> np.ndarray:
    from pgdl_measures.gap_estimate import FEW_AND_MANY, allowance

    pairs = zip(task.values(), task.reference.train_accuracy, strict=True)
    return np.array([excess - allowance(excess, accuracy, FEW_AND_MANY[1], cost) for excess, accuracy in pairs])


def report(tasks: list[Measured]) -> None:
    from pgdl_measures.gap_estimate import COST

    errors = np.array([[task.error(with_allowance(task, cost)) for cost in COSTS] for task in tasks])
    print(f"best on all: {COSTS[errors.sum(axis=0).argmin()]}")
    for task, own in zip(tasks, errors, strict=True):
        gaps, lost = task.reference.gaps, task.loss(task.values())
        print(f"{task.reference.task}: gaps {gaps.min():.3f} to {gaps.max():.3f}, lost {100 * lost:.1f}")
        others = {"left out": COSTS[(errors.sum(axis=0) - own).argmin()]} if len(tasks) > 1 else {}
        for name, cost in {"none": 0, "the measure": COST, **others}.items():
            misses = 100 * (with_allowance(task, cost) - gaps)
            print(f"  {name} ({cost}): error {np.abs(misses).mean():.1f}, {misses.min():+.1f} to {misses.max():+.1f}")


if __name__ == "__main__":
    report(measured_tasks(__doc__))
