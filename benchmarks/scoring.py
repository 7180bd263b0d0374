"""The score's speed, and the levels of its statistics."""

import itertools
import timeit
from collections.abc import Iterator

import numpy as np

from benchmarks.calibration import best_of_20_rates, interval_rates, rejection_rates
from benchmarks.plain_score import score_with_loops
from pgdl_scoring.assessment import Entry, assess
from pgdl_scoring.formatting import points
from pgdl_scoring.mutual_information import Grid
from pgdl_scoring.reference import Reference

_TASK_1_GRID = (3, 2, 1, 2, 2, 2, 2)


def score_against_loops() -> Iterator[str]:
    """Ours includes sorting the pairs into cells. Neither side's time depends on the values."""
    codes = np.array(list(itertools.product(*map(range, _TASK_1_GRID))))
    gaps, values = np.random.default_rng(0).normal(size=(2, len(codes)))
    grid = Grid(codes)
    loops, ours, further = (
        min(timeit.repeat(score, number=1, repeat=9))
        for score in (
            lambda: score_with_loops(codes, gaps, values),
            lambda: Grid(codes).scores(gaps, values),
            lambda: grid.scores(gaps, values),
        )
    )
    yield (
        f"the score on Task 1's grid: {1000 * ours:.2f} ms, {loops / ours:.0f}x faster than loops ({loops:.3f} s); "
        f"each further score {loops / further:.0f}x"
    )


def levels(reference: Reference) -> Iterator[str]:
    single, best = rejection_rates(reference)
    yield f"p < 0.05 for {single:.1%} of 1,000 random measures, and corrected for {best:.1%} of 1,000 bests of 20"
    (row,) = assess(reference, [Entry("gaps", reference.gaps)], looks=20).rows
    levels = (row.chance_p95, row.grid_p95, row.corrected_chance_level, row.corrected_grid_level, row.noise_ceiling)
    yield f"chance and grid level at one look, the same at 20, and the ceiling: {', '.join(map(points, levels))}"
    for kind, rate in best_of_20_rates(reference).items():
        yield f"the best of 20 tries ({kind}) is called significant in {rate:.1%} of 1,000 studies"
    noises = (0.0, 0.05, 0.1, 0.3, 1.0, 3.0)
    for baseline_noise in (2.0, 0.3, 0.05):
        for noise, (score, difference, better) in interval_rates(reference, 300, noises, baseline_noise).items():
            yield (
                f"noise {noise} against {baseline_noise}: the intervals cover {score:.0%} of true scores and "
                f"{difference:.0%} of differences; better in {better:.0%}"
            )
