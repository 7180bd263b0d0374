"""Everything that can be said about submissions on one task."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from .accuracy import normal_quantile, share_of_tied_pairs
from .environments import Environments, Summary
from .intervals import Scores, difference_interval, mutual_scores, score_interval
from .kendall import kendall_tau
from .luck import NO_LUCK, SIGNIFICANCE, Luck, Simulator, best_of, corrected_level, level, p_value, simulate
from .reference import KENDALL, OFFICIAL, Reference
from .repeats import Repeats

NO_VERDICT = "no verdict"

_SLIGHT_TAU = 0.05  # a weaker trend is no direction, however many models show it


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
    pairs: int | None = None
    mean_sign_error: float | None = None
    p90_sign_error: float | None = None
    worst_sign_error: float | None = None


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
    mean_sign_error: float | None = None
    p90_sign_error: float | None = None
    worst_sign_error: float | None = None
    worst_environment: str | None = None
    beyond_hyperparameters_p_value: float | None = None
    within_setting_correlation: float | None = None
    sampled_pairs: bool = False
    sign_errors: np.ndarray | None = field(default=None, repr=False)  # one for each environment that counts

    @property
    def backwards(self) -> bool:
        """Whether it falls as the gap rises: by more than noise would, or where it scores above chance."""
        if self.kendall_tau is None or self.kendall_tau >= 0:
            return False
        models = math.inf if self.values is None else len(self.values)
        noise = normal_quantile() * math.sqrt((4 + 10 / models) / (9 * (models - 1)))
        scores_in_reverse = (self.p_value or 1) < SIGNIFICANCE and (self.granulated_kendall or 0) < -_SLIGHT_TAU
        return self.kendall_tau < -max(noise, _SLIGHT_TAU) or scores_in_reverse

    @property
    def constant(self) -> bool:
        return self.values is not None and self.kendall_tau is None

    @property
    def luck(self) -> float:
        """The score to beat, given the looks."""
        return max(self.corrected_chance_level or 0, self.corrected_grid_level or 0)


@dataclass(frozen=True)
class TaskComparison:
    reference: Reference
    rows: list[Assessment]
    baseline: str | None
    shuffles: int  # the fewest that any measure got; NO_LUCK for none
    environments: Environments | None = None
    why_untested: str = ""  # if there is no test of knowing more than the hyperparameters


def assess(
    reference: Reference,
    entries: Sequence[Entry],
    baseline: str | None = None,
    looks: int | None = None,
    shuffles: int | None = None,
    simulator: Simulator = simulate,
) -> TaskComparison:
    """`baseline` names one of the entries. `looks` counts the different sets of values ever scored on this task."""
    luck = Luck(reference, shuffles, looks or 1, simulator=simulator)
    environments, repeats = Environments(reference), Repeats(reference)
    measures = {entry.submission: entry.values for entry in entries if entry.values is not None}
    findings = repeats.test(list(measures.values()), NO_LUCK if shuffles == NO_LUCK else luck.shuffles)
    errors = reference.gap_errors
    tied = None if errors is None else share_of_tied_pairs(reference.gaps, errors)
    rows = {
        name: replace(
            _describe(reference, environments, name, values),
            tied_pair_share=tied,
            within_setting_correlation=finding.correlation,
            beyond_hyperparameters_p_value=finding.p_value,
        )
        for (name, values), finding in zip(measures.items(), findings, strict=True)
    }
    if shuffles == NO_LUCK:
        rows, drawn = {name: replace(row, verdict=NO_VERDICT) for name, row in rows.items()}, NO_LUCK
    else:
        rows, drawn = _judge(reference, rows, measures, luck, baseline, looks)
    found = []
    for name, seconds in ((entry.submission, entry.seconds) for entry in entries):
        row = rows.get(name) or Assessment(name, reference.task, 0.0, exceeded=True)
        verdict = "baseline" if name == baseline else row.verdict
        found.append(replace(row, looks=looks, seconds=seconds, statistic=reference.statistic, verdict=verdict))
    has_baseline = any(row.submission == baseline for row in found)
    return TaskComparison(
        reference, found, baseline if has_baseline else None, drawn, environments, repeats.why_untested
    )


def _describe(reference: Reference, environments: Environments, name: str, values: np.ndarray) -> Assessment:
    """All that needs no simulation."""
    errors, breakdown = environments.sign_errors(values), []
    for hyperparameter, pairs in reference.neighbours.items():
        agreements, own = pairs.agreements(values), Summary.of(errors[environments.along.get(hyperparameter, slice(0))])
        tau, count = float(agreements.mean()), round(len(agreements) / pairs.share)
        breakdown.append(Breakdown(hyperparameter, tau, pairs.sign_error(agreements), count, *own))
    summary, by_choice = Summary.of(errors), reference.scores_by_choice(values)
    limiting = () if reference.statistic == KENDALL else reference.grid.choices[by_choice.argmin()]
    return Assessment(
        name,
        reference.task,
        float(by_choice.min()),
        underfitted_models=int(reference.underfitted.sum()),
        kendall_tau=kendall_tau(reference.gaps, values),
        granulated_kendall=float(np.mean([part.granulated_kendall for part in breakdown])) if breakdown else None,
        limiting_pair=" & ".join(list(reference.hyperparameters)[index] for index in limiting) or None,
        mean_absolute_error=_error_as_gaps(reference.gaps, values),
        mean_sign_error=summary.mean,
        p90_sign_error=summary.p90,
        worst_sign_error=summary.worst,
        worst_environment=str(environments.worst(errors)) if len(errors) else None,
        sign_errors=errors,
        breakdown=breakdown,
        values=values,
    )


def _judge(
    reference: Reference,
    rows: dict[str, Assessment],
    measures: dict[str, np.ndarray],
    luck: Luck,
    baseline: str | None,
    looks: int | None,
) -> tuple[dict[str, Assessment], int]:
    """The rows with their levels, intervals and verdicts, and the fewest shuffles that one got."""
    estimates = {
        name: float(reference.estimator.scores(reference.gaps, values)) if reference.is_sampled else rows[name].score
        for name, values in measures.items()
    }
    # The test keeps its level for the score on the same sample of pairs. The exact score must pass it too.
    tested = {name: min(rows[name].score, estimate) for name, estimate in estimates.items()}
    nulls = dict(zip(rows, luck.nulls_for([(measures[name], tested[name]) for name in rows]), strict=True))
    redrawn = {
        name: Scores(row.score, luck.redrawn_scores(measures[name]) + (row.score - estimates[name]))
        for name, row in rows.items()
        if luck.perturbed_gaps is not None
    }
    judged, ceiling = {}, luck.noise_ceiling
    for name, row in rows.items():
        row = replace(
            _against_luck(row, tested[name], nulls[name], looks),
            noise_ceiling=ceiling,
            sampled_pairs=reference.is_sampled,
        )
        if ceiling is not None:
            low, high = score_interval(redrawn[name], ceiling, least=-1.0 if reference.statistic == KENDALL else 0.0)
            row = replace(row, score_low=low, score_high=high)
        if name != baseline and baseline in rows:
            row = replace(row, difference=row.score - rows[baseline].score, verdict="cannot tell")
            if ceiling is not None:
                agreement = mutual_scores(reference.estimator, measures[name], measures[baseline])
                low, high = difference_interval(redrawn[name], redrawn[baseline], ceiling, agreement)
                is_better = low > 0 and (row.kendall_tau or 0) >= 0
                verdict = "better" if is_better else "worse" if high < 0 else "cannot tell"
                row = replace(row, difference_low=low, difference_high=high, verdict=verdict)
            if row.backwards:
                row = replace(row, verdict="backwards")
        judged[name] = row
    return judged, min((len(shuffled) for shuffled, _ in nulls.values()), default=luck.shuffles)


def _against_luck(row: Assessment, score: float, nulls: Sequence[np.ndarray], looks: int | None) -> Assessment:
    p_values, k = [p_value(score, null) for null in nulls], looks or 1
    clears, corrected_p_value = judge_luck(p_values, k)
    return replace(
        row,
        chance_p95=level(nulls[0]),
        grid_p95=level(nulls[1]),
        p_value=p_values[0],
        grid_p_value=p_values[1],
        clears_at_one_look=judge_luck(p_values, 1)[0],
        corrected_chance_level=corrected_level(nulls[0], k),
        corrected_grid_level=corrected_level(nulls[1], k),
        corrected_p_value=corrected_p_value if looks else None,
        clears=clears,
    )


def _error_as_gaps(gaps: np.ndarray, values: np.ndarray) -> float | None:
    """A submission declares no unit, so this is given for any values that could be gaps."""
    return float(np.abs(values - gaps).mean()) if np.abs(values).max() <= 1 else None


def judge_luck(p_values: Sequence[float], looks: int) -> tuple[str, float]:
    """From the one-look p-values by chance and by the grid: what the best of `looks` clears, and its p-value."""
    chance, grid = (best_of(p, looks) < SIGNIFICANCE for p in p_values)
    clears = "both" if chance and grid else "chance only" if chance else "grid only" if grid else "neither"
    return clears, best_of(max(p_values), looks)
