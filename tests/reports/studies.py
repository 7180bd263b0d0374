"""Twenty measures on eight tasks, with the names and the flaws that real ones have."""

import functools
import itertools
from dataclasses import replace

import numpy as np

from pgdl_scoring.assessment import Entry, assess
from pgdl_scoring.design import arrange
from pgdl_scoring.reference import Reference, with_design

TASKS = [
    "cifar10_vgg",
    "svhn_network_in_network",
    "cinic10 fully convolutional",
    "WWWWMMMM" * 4,
    "花卉",
    "pets",
    "mnist",
]
LAST_TASK = "two hyperparameters"
BEST, BACKWARDS, CONSTANT, BASELINE = "sharpness (rho=0.05)", "minus the gap", "constant", "jacobian"
OTHERS = [
    "锐度指标",
    "a_measure_with_a_long_name_whose_variant_is_in_the_middle_1_and_not_at_the_end",
    "a_measure_with_a_long_name_whose_variant_is_in_the_middle_2_and_not_at_the_end",
    "W" * 60,
    *(f"classical[log_{how}_of_{norm}_over_margin_fft]" for how in ("sum", "prod") for norm in ("spec", "fro")),
    *(f"margin {number}" for number in range(8)),
]


def _comparison(task, grid, seeds):
    rng, cells = np.random.default_rng(0), np.repeat(list(itertools.product(*map(range, grid.values()))), seeds, 0)
    gaps = 0.1 + cells @ np.array([0.035, 0.05, 0.03])[: len(grid)] + rng.normal(0, 0.01, len(cells))
    design = arrange(dict(zip(grid, cells.T.tolist(), strict=True)), len(gaps))
    models = [f"model_{number}" for number in range(len(gaps))]
    reference = with_design(Reference(task, models, {}, design.codes, gaps * 0 + 1, 1 - gaps, 10_000), design)
    noises = {BEST: 0.008, BASELINE: 0.06} | dict(zip(OTHERS, np.geomspace(0.03, 3, len(OTHERS)), strict=True))
    values = {name: gaps + rng.normal(0, noise, len(gaps)) for name, noise in noises.items()}
    values |= {BACKWARDS: -gaps, CONSTANT: 0 * gaps}
    return assess(reference, [Entry(*item) for item in values.items()], BASELINE, looks=3, shuffles=100)


@functools.cache
def twenty_by_eight():
    """The last task is scored by Kendall's tau, and has a hyperparameter with ten values."""
    one = _comparison("", {"learning_rate": 3, "depth": 2, "宽度": 2}, 4)
    tasks = [
        replace(
            one,
            reference=replace(one.reference, task=task, caveat=one.reference.caveat.replace("on ", f"on {task}", 1)),
            rows=[replace(row, task=task) for row in one.rows],
        )
        for task in TASKS
    ]
    return [*tasks, _comparison(LAST_TASK, {"width": 10, "dropout": 2}, 1)]
