"""Each measure over all tasks, as the competition ranks them: its mean score, and the tests of that mean."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from .assessment import Assessment, TaskComparison, with_evidence
from .formatting import points
from .kendall import centred_ranks
from .luck import SHUFFLES_PER_LOOK, blind_mean, thresholds
from .overlap import RunKeys
from .reference import KENDALL, OFFICIAL, WEIGHTED, Reference, in_the_mean
from .significance import Evidence

OVERALL = "average"

_DRAWS = 20_000


class Standing(NamedTuple):
    overall: Assessment
    rows: list[Assessment]  # on each task that it has
    is_complete: bool  # otherwise its mean is not comparable

    @property
    def score_in_words(self) -> str:
        rows, kind = in_the_mean(self.rows), {WEIGHTED: " (unofficial)", KENDALL: " (tau x 100)"}
        where = f"on average over {len(rows)} tasks" if rows[1:] else f"on {rows[0].task}"
        return f"{points(self.overall.score, 1)}{kind.get(self.overall.statistic, '')} {where}"


def standings(comparisons: Sequence[TaskComparison]) -> list[Standing]:
    """Best first. One that lacks a task comes last, and before it any that only runs backwards."""
    return _standings(tuple(comparisons))


@functools.lru_cache(maxsize=1)  # the console, the report and the files all ask
def _standings(comparisons: tuple[TaskComparison, ...]) -> list[Standing]:
    tasks, found = _Tasks(comparisons), []
    by_task = {task: {row.submission: row for row in task.rows} for task in comparisons}
    for name in dict.fromkeys(name for rows in by_task.values() for name in rows):
        own = {task: rows[name] for task, rows in by_task.items() if name in rows}
        found.append(Standing(tasks.overall(own), list(own.values()), len(own) == len(comparisons)))
    return sorted(found, key=lambda one: (-len(one.rows), all(row.backwards for row in one.rows), -one.overall.score))


def copies(comparisons: Sequence[TaskComparison]) -> dict[TaskComparison, TaskComparison]:
    """Each task that has half of its runs from another, with that one. The larger or earlier one is no copy."""
    found, originals = {}, dict[TaskComparison, RunKeys]()
    for task in sorted(comparisons if comparisons[1:] else (), key=lambda own: -len(own.reference.models)):
        keys = RunKeys.of(task.luck.reference)
        if original := next((own for own, theirs in originals.items() if keys.is_half_in(theirs)), None):
            found[task] = original
        else:
            originals[task] = keys
    return found


class _Tasks:
    def __init__(self, comparisons: Sequence[TaskComparison]) -> None:
        self._copies, self._looks = copies(comparisons), max(task.luck.looks for task in comparisons)
        self._blind = functools.cache(lambda *tasks: blind_mean([task.luck for task in tasks]))
        numbers: dict[tuple[str, ...], int] = {}
        self._settings = {
            task: np.array([numbers.setdefault(key, len(numbers)) for key in _setting_keys(task.luck.reference)])
            for task in comparisons
        }
        self._all_settings = len(numbers)

    def overall(self, rows: dict[TaskComparison, Assessment]) -> Assessment:
        every = list(rows.values())
        if len(every) == 1:
            return replace(every[0], task=OVERALL)
        averaged = {task: row for task, row in rows.items() if row.task in {own.task for own in in_the_mean(every)}}
        statistics, fitted = {row.statistic for row in averaged.values()}, _fitted(averaged)
        mean = Assessment(
            every[0].submission,
            OVERALL,
            fmean(row.score for row in averaged.values()),
            looks=max(row.looks or 0 for row in every) or None,
            statistic=WEIGHTED if statistics == {OFFICIAL, WEIGHTED} else min(statistics),
            kendall_tau=_mean([row.kendall_tau for row in averaged.values()]),
            kendall_tau_p_value=_on_any([(row.kendall_tau, row.kendall_tau_p_value) for row in averaged.values()]),
            fitted_kendall_tau_p_value=_on_any(
                [(row.fitted_kendall_tau, row.fitted_kendall_tau_p_value) for row in fitted.values()]
            ),
            constant=all(row.constant for row in every),
            backwards=any(row.backwards for row in every),
            only_finds_underfitted=any(row.only_finds_underfitted for row in every),
            in_part=" on some tasks" * (len({(row.backwards, row.only_finds_underfitted) for row in every}) > 1),
            underfitted_models=sum(row.underfitted_models or 0 for row in every),
            fitted_models=sum(known) if (known := _known([row.fitted_models for row in averaged.values()])) else None,
            fitted_score=_mean([row.fitted_score for row in fitted.values()]),
            fitted_statistic=max((row.fitted_statistic or "" for row in fitted.values()), default=None),
            fitted_kendall_tau=_mean([row.fitted_kendall_tau for row in fitted.values()]),
        )
        if any(row.exceeded for row in averaged.values()):
            return Assessment(mean.submission, OVERALL, 0.0, statistic=mean.statistic, exceeded=True)
        if any(row.by_chance is None for row in averaged.values()):
            return mean
        return self._tested(self._within_settings(mean, self._without_copies(rows)), self._without_copies(averaged))

    def _without_copies(self, rows: dict[TaskComparison, Assessment]) -> dict[TaskComparison, Assessment]:
        return {task: row for task, row in rows.items() if self._copies.get(task) not in rows}

    def _within_settings(self, mean: Assessment, rows: dict[TaskComparison, Assessment]) -> Assessment:
        """Whether it knows more on any task, by Bonferroni's correction, which holds however the tasks are related."""
        tested = [(p, row) for row in rows.values() if (p := row.beyond_hyperparameters_p_value) is not None]
        if not tested:
            return mean
        p, best = min(tested, key=lambda own: own[0])
        return replace(
            mean,
            beyond_hyperparameters_p_value=min(p * len(tested), 1.0),
            within_setting_correlation=best.within_setting_correlation,
            repeats=max(row.repeats for _, row in tested),
        )

    def _tested(self, mean: Assessment, rows: dict[TaskComparison, Assessment]) -> Assessment:
        by_chance, by_the_grid = self._of_the_mean(rows, "by_chance"), self._of_the_mean(rows, "by_the_grid")
        if len(rows) > 1:  # tasks may be related by a hyperparameter's name, or by their values: the higher p counts
            null = self._blind(*rows).enough_for([by_the_grid.score], thresholds([self._looks, mean.looks or 1]))
            by_the_grid = max(by_the_grid._replace(null_scores=null), by_the_grid, key=lambda own: own.p_value)
        fitted = _fitted(rows)
        return with_evidence(mean, by_chance, by_the_grid, self._of_the_mean(fitted, "when_fitted") if fitted else None)

    def _of_the_mean(self, rows: dict[TaskComparison, Assessment], test: str) -> Evidence:
        """Each task's null scores are drawn anew, independently unless both the measure and the gaps order two
        tasks' settings alike. Then one stroke of luck serves both, and a Gaussian copula ties their draws."""
        tests: list[Evidence] = [getattr(row, test) for row in rows.values()]
        if len(tests) == 1:
            return tests[0]
        gaps = np.array([self._by_setting(task, task.reference.gaps) for task in rows])
        values = np.array([self._by_setting(task, row.values) for task, row in rows.items()])
        correlations = np.abs(gaps @ gaps.T * (values @ values.T))
        np.fill_diagonal(correlations, 1)
        draws = max(_DRAWS, SHUFFLES_PER_LOOK * self._looks)
        normal = np.random.default_rng(0).multivariate_normal(np.zeros(len(tests)), correlations, draws, "ignore")
        nulls = np.empty((len(tests), draws))
        for null, own, order in zip(nulls, tests, normal.T.argsort(axis=1), strict=True):
            null[order] = np.sort(own.null_scores)[np.arange(draws) * len(own.null_scores) // draws]
        return Evidence(fmean(own.score for own in tests), fmean(own.strong_score for own in tests), np.mean(nulls, 0))

    def _by_setting(self, task: TaskComparison, values: Any) -> np.ndarray:
        """A unit vector over the settings of all tasks."""
        sums = np.bincount(self._settings[task], centred_ranks(values), self._all_settings)
        return sums / (np.linalg.norm(sums) or 1)


def _setting_keys(reference: Reference) -> list[tuple[str, ...]]:
    """Without the hyperparameters' names, so that renaming them hides no likeness."""
    labels = reference.labels
    return list(zip([""] * len(reference.models), *map(labels.__getitem__, sorted(labels)), strict=True))


def _fitted(rows: dict[TaskComparison, Assessment]) -> dict[TaskComparison, Assessment]:
    """The tasks whose fitted models have a score on one scale."""
    known = {task: row for task, row in rows.items() if row.fitted_statistic}
    return {task: row for task, row in known.items() if row.fitted_statistic != KENDALL} or known


def _on_any(taus: Sequence[tuple[Any, Any]]) -> float | None:
    """From taus and their p-values: that one of them is above 0, by Bonferroni's correction."""
    return min([1.0, *(p * len(taus) for tau, p in taus if tau and tau > 0)]) if taus else None


def _known(values: Sequence[Any]) -> list[Any]:
    return [value for value in values if value is not None]


def _mean(values: Sequence[float | None]) -> float | None:
    """A constant measure has no tau, which counts as 0 beside others."""
    return sum(known) / len(values) if (known := _known(values)) else None
