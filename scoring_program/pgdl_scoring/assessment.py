"""Everything that can be said about submissions on one task."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from . import ranks
from .accuracy import share_of_tied_pairs, standard_error
from .intervals import Scores, difference_interval, score_interval
from .luck import SHUFFLES, Luck, best_of, level, p_value
from .reference import Reference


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

    @property
    def backwards(self) -> bool:
        return self.kendall_tau is not None and self.kendall_tau < 0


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
) -> TaskComparison:
    """`baseline` names one of the entries. `looks` is the number of submissions ever scored on this task."""
    luck = Luck(reference, shuffles, looks or 1)
    rows = {entry.submission: _assess_alone(reference, entry, luck, looks) for entry in entries}
    perturbed, ceiling = luck.perturbed_gaps, luck.noise_ceiling or 0.0
    scores = {
        name: Scores(row.score, reference.grid.scores(perturbed, row.values))
        for name, row in rows.items()
        if perturbed is not None and row.values is not None
    }
    for name, row in rows.items():
        if name in scores:
            low, high = score_interval(scores[name], ceiling)
            row = replace(row, score_low=low, score_high=high)
        if name == baseline:
            row = replace(row, verdict="baseline")
        elif baseline in rows and not row.exceeded and not rows[baseline].exceeded:
            row = replace(row, difference=row.score - rows[baseline].score, verdict="cannot tell")
            if scores:
                low, high = difference_interval(scores[name], scores[baseline], ceiling)
                verdict = "better" if low > 0 else "worse" if high < 0 else "cannot tell"
                row = replace(row, difference_low=low, difference_high=high, verdict=verdict)
        rows[name] = row
    return TaskComparison(reference, list(rows.values()), baseline if baseline in rows else None, luck.shuffles)


def _assess_alone(reference: Reference, entry: Entry, luck: Luck, looks: int | None) -> Assessment:
    if entry.values is None:
        return Assessment(entry.submission, reference.task, 0.0, looks=looks, seconds=entry.seconds, exceeded=True)
    gaps, values, size = reference.gaps, entry.values, reference.test_size
    by_choice = reference.grid.scores_by_choice(gaps, values)
    score, names = float(by_choice.min()), list(reference.hyperparameters)
    shuffled = luck.shuffled_scores(values)
    chance, grid, p = level(shuffled), level(luck.grid_scores), p_value(score, shuffled)
    cleared = {(True, True): "both", (True, False): "chance only", (False, True): "grid only"}
    breakdown = []
    for index, name in enumerate(names):
        if (pairs := ranks.neighbours(reference.codes, index)).any():
            sign_error = ranks.weighted_sign_error(gaps, values, pairs, size) if size else None
            breakdown.append(Breakdown(name, ranks.granulated_kendall(gaps, values, pairs), sign_error))
    return Assessment(
        entry.submission,
        reference.task,
        score,
        chance_p95=chance,
        grid_p95=grid,
        p_value=p,
        grid_p_value=p_value(score, luck.grid_scores),
        looks=looks,
        corrected_p_value=best_of(p, looks) if looks else None,
        clears=cleared.get((score > chance, score > grid), "neither"),
        noise_ceiling=luck.noise_ceiling,
        kendall_tau=ranks.kendall_tau(gaps, values),
        granulated_kendall=float(np.mean([part.granulated_kendall for part in breakdown])),
        limiting_pair=" & ".join(names[index] for index in reference.grid.choices[by_choice.argmin()]),
        tied_pair_share=share_of_tied_pairs(gaps, standard_error(reference.test_accuracy, size)) if size else None,
        seconds=entry.seconds,
        breakdown=breakdown,
        values=values,
    )
