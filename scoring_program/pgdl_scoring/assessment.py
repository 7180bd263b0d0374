"""Everything that can be said about submissions on one task."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from . import ranks
from .accuracy import share_of_tied_pairs, standard_error
from .intervals import Scores, difference_interval, mutual_scores, score_interval
from .luck import SHUFFLES, SIGNIFICANCE, Luck, Simulator, best_of, corrected_level, level, p_value, simulate
from .reference import KENDALL, OFFICIAL, Reference


@dataclass(frozen=True)
class Entry:
    """A submission's values on one task, in the order of the reference's models. None: it ran out of time."""

    submission: str
    values: np.ndarray | None
    seconds: float | None = None


@dataclass(frozen=True)
class Breakdown:
    hyperparameter: str
    granulated_kendall: float
    sign_error: float | None


@dataclass(frozen=True)
class Assessment:
    """A row of comparison.csv. Scores run from 0 to 1, and what cannot be known is None."""

    submission: str
    task: str
    score: float
    score_low: float | None = None
    score_high: float | None = None
    chance_p95: float | None = None
    grid_p95: float | None = None
    p_value: float | None = None
    grid_p_value: float | None = None
    looks: int | None = None
    corrected_p_value: float | None = None
    clears: str | None = None
    noise_ceiling: float | None = None
    kendall_tau: float | None = None
    granulated_kendall: float | None = None
    limiting_pair: str | None = None
    difference: float | None = None
    difference_low: float | None = None
    difference_high: float | None = None
    verdict: str | None = None
    tied_pair_share: float | None = None
    seconds: float | None = None
    exceeded: bool = False
    breakdown: list[Breakdown] = field(default_factory=list)
    values: np.ndarray | None = field(default=None, repr=False)
    corrected_chance_level: float | None = None
    corrected_grid_level: float | None = None
    clears_at_one_look: str | None = None
    underfitted_models: int | None = None
    statistic: str = OFFICIAL
    mean_absolute_error: float | None = None

    @property
    def backwards(self) -> bool:
        return self.kendall_tau is not None and self.kendall_tau < 0

    @property
    def luck(self) -> float:
        """The score to beat, given the looks."""
        return max(self.corrected_chance_level or 0, self.corrected_grid_level or 0)


@dataclass(frozen=True)
class TaskComparison:
    reference: Reference
    rows: list[Assessment]
    baseline: str | None
    shuffles: int


def assess(
    reference: Reference,
    entries: Sequence[Entry],
    baseline: str | None = None,
    looks: int | None = None,
    shuffles: int = SHUFFLES,
    simulator: Simulator = simulate,
) -> TaskComparison:
    """`baseline` names one of the entries. `looks` counts the different sets of values ever scored on this task."""
    luck = Luck(reference, shuffles, looks or 1, simulator=simulator)
    observed = [float(reference.scorer.scores(reference.gaps, e.values)) for e in entries if e.values is not None]
    grid_scores = luck.grid_scores_for(observed) if observed else np.empty(0)
    rows = {entry.submission: _assess_alone(reference, entry, luck, grid_scores, looks) for entry in entries}
    perturbed, ceiling = luck.perturbed_gaps, luck.noise_ceiling or 0.0
    scores = {
        name: Scores(row.score, luck.redrawn_scores(row.values))
        for name, row in rows.items()
        if perturbed is not None and row.values is not None
    }
    for name, row in rows.items():
        if name in scores:
            low, high = score_interval(scores[name], ceiling, least=-1.0 if reference.statistic == KENDALL else 0.0)
            row = replace(row, score_low=low, score_high=high)
        if name == baseline:
            row = replace(row, verdict="baseline")
        elif baseline in rows and (own := row.values) is not None and (rival := rows[baseline].values) is not None:
            row = replace(row, difference=row.score - rows[baseline].score, verdict="cannot tell")
            if scores:
                agreement = mutual_scores(reference.scorer, own, rival)
                low, high = difference_interval(scores[name], scores[baseline], ceiling, agreement)
                verdict = "better" if low > 0 else "worse" if high < 0 else "cannot tell"
                row = replace(row, difference_low=low, difference_high=high, verdict=verdict)
            if row.backwards:
                row = replace(row, verdict="backwards")
        rows[name] = replace(row, statistic=reference.statistic)
    return TaskComparison(reference, list(rows.values()), baseline if baseline in rows else None, luck.shuffles)


def _assess_alone(
    reference: Reference, entry: Entry, luck: Luck, grid_scores: np.ndarray, looks: int | None
) -> Assessment:
    if entry.values is None:
        return Assessment(entry.submission, reference.task, 0.0, looks=looks, seconds=entry.seconds, exceeded=True)
    gaps, values, size = reference.gaps, entry.values, reference.test_size
    score, names = float(reference.scorer.scores(gaps, values)), list(reference.hyperparameters)
    nulls, k = (luck.shuffled_scores(values), grid_scores), looks or 1
    p_values = [p_value(score, null) for null in nulls]
    clears, corrected_p_value = judge_luck(p_values, k)
    breakdown = []
    for index, name in enumerate(names):
        if (pairs := ranks.neighbours(reference.codes, index)).any():
            sign_error = ranks.weighted_sign_error(gaps, values, pairs, size) if size else None
            breakdown.append(Breakdown(name, ranks.granulated_kendall(gaps, values, pairs), sign_error))
    return Assessment(
        entry.submission,
        reference.task,
        score,
        chance_p95=level(nulls[0]),
        grid_p95=level(nulls[1]),
        p_value=p_values[0],
        grid_p_value=p_values[1],
        clears_at_one_look=judge_luck(p_values, 1)[0],
        looks=looks,
        corrected_chance_level=corrected_level(nulls[0], k),
        corrected_grid_level=corrected_level(nulls[1], k),
        corrected_p_value=corrected_p_value if looks else None,
        clears=clears,
        underfitted_models=int(reference.underfitted.sum()),
        noise_ceiling=luck.noise_ceiling,
        kendall_tau=ranks.kendall_tau(gaps, values),
        granulated_kendall=float(np.mean([part.granulated_kendall for part in breakdown])) if breakdown else None,
        limiting_pair=None if reference.statistic == KENDALL else _limiting_pair(reference, values),
        tied_pair_share=share_of_tied_pairs(gaps, standard_error(reference.test_accuracy, size)) if size else None,
        mean_absolute_error=_error_as_gaps(gaps, values),
        seconds=entry.seconds,
        breakdown=breakdown,
        values=values,
    )


def _error_as_gaps(gaps: np.ndarray, values: np.ndarray) -> float | None:
    """A submission declares no unit, so this is given for any values that could be gaps."""
    return float(np.abs(values - gaps).mean()) if np.abs(values).max() <= 1 else None


def _limiting_pair(reference: Reference, values: np.ndarray) -> str:
    choice = reference.grid.choices[reference.grid.scores_by_choice(reference.gaps, values).argmin()]
    return " & ".join(list(reference.hyperparameters)[index] for index in choice)


def judge_luck(p_values: Sequence[float], looks: int) -> tuple[str, float]:
    """From the one-look p-values by chance and by the grid: what the best of `looks` clears, and its p-value."""
    chance, grid = (best_of(p, looks) < SIGNIFICANCE for p in p_values)
    clears = "both" if chance and grid else "chance only" if chance else "grid only" if grid else "neither"
    return clears, best_of(max(p_values), looks)
