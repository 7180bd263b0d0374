"""Simulations of whether the p-values and intervals hold their levels. The tests run small ones."""

from dataclasses import replace

import numpy as np

from pgdl_scoring.intervals import Scores, difference_interval, score_interval
from pgdl_scoring.luck import Luck, best_of, p_value
from pgdl_scoring.reference import Reference

_LOOKS = 20
_NOISE_LEVELS = (0.0, 0.3, 1.0, 3.0)  # of the simulated measures, in standard deviations of the gaps


def rejection_rates(reference: Reference, measures: int = 1000) -> tuple[float, float]:
    """How often p < 0.05 for a random measure, and for the best of 20 once corrected."""
    rng, models = np.random.default_rng(1), len(reference.models)
    null = Luck(reference, looks=_LOOKS).shuffled_scores(np.arange(models))
    scores = reference.grid.scores(reference.gaps, rng.normal(size=(measures * _LOOKS, models))).reshape(measures, -1)
    single = np.mean([p_value(score, null) < 0.05 for score in scores[:, 0]])
    best = np.mean([best_of(p_value(score, null), _LOOKS) < 0.05 for score in scores.max(axis=1)])
    return float(single), float(best)


def interval_coverage(reference: Reference, test_sets: int = 300) -> dict[float, tuple[float, float]]:
    """By the measure's noise: how often the intervals hold the true score, and its true lead over a weak baseline.

    The recorded accuracies play the true ones, and each simulated test set is a binomial draw from them.
    """
    assert reference.test_size is not None
    rng, grid, gaps, size = np.random.default_rng(2), reference.grid, reference.gaps, reference.test_size
    hits: dict[float, list[list[bool]]] = {noise: [] for noise in _NOISE_LEVELS}
    for seed in range(test_sets):
        seen = replace(reference, test_accuracy=rng.binomial(size, reference.test_accuracy) / size)
        luck = Luck(seen, seed=seed)
        assert luck.perturbed_gaps is not None and luck.noise_ceiling is not None
        versions = np.vstack([gaps, seen.gaps, luck.perturbed_gaps])
        scores = [grid.scores(versions, gaps + noise * gaps.std() * rng.normal(size=len(gaps))) for noise in (2, *hits)]
        (true_baseline, baseline), *measures = ((row[0], Scores(row[1], row[2:])) for row in scores)
        for noise, (true, measure) in zip(hits, measures, strict=True):
            alone = score_interval(measure, luck.noise_ceiling)
            paired = difference_interval(measure, baseline, luck.noise_ceiling)
            hits[noise].append([alone[0] <= true <= alone[1], paired[0] <= true - true_baseline <= paired[1]])
    return {noise: tuple(np.mean(found, axis=0).tolist()) for noise, found in hits.items()}
