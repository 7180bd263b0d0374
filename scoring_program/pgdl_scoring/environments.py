"""Where a measure fails: its sign error in each environment (Dziugaite et al., arXiv 2010.11924).

An environment is a pair of settings that differ in one hyperparameter, with all of their seeds.
"""

import math
from typing import NamedTuple

import numpy as np

from .neighbours import neighbour_pairs
from .reference import Reference

LEAST_SAMPLE_SIZE = 12
_LEAST_SEEDS = math.ceil(math.sqrt(LEAST_SAMPLE_SIZE))


class Environment(NamedTuple):
    hyperparameter: str
    first_value: str
    second_value: str
    others: str
    effective_sample_size: float

    def __str__(self) -> str:
        return f"{self.hyperparameter} from {self.first_value} to {self.second_value}" + f", at {self.others}" * bool(
            self.others
        )


class Summary(NamedTuple):
    mean: float | None = None
    p90: float | None = None
    worst: float | None = None

    @classmethod
    def of(cls, errors: np.ndarray) -> "Summary":
        if not len(errors):
            return cls()
        # The paper counts each environment in both directions, which moves the percentile a little.
        return cls(float(errors.mean()), float(np.percentile(np.repeat(errors, 2), 90)), float(errors.max()))


def histogram(errors: np.ndarray) -> np.ndarray:
    """The shares of the errors that lie in each tenth of their range."""
    return np.histogram(errors, 10, (0, 1))[0] / len(errors)


class Environments:
    """`counted` has those with enough pairs whose gaps surely differ. `along` says which vary each hyperparameter."""

    def __init__(self, reference: Reference) -> None:
        labels, codes = reference.unbinned or (reference.hyperparameters, reference.codes)
        size, setting = reference.test_size, reference.setting_numbers
        neighbours = (
            neighbour_pairs(labels, codes, reference.gaps, size) if reference.unbinned else reference.neighbours
        )
        self.is_sampled = any(pairs.share < 1 for pairs in neighbours.values())
        self.counted: list[Environment] = []
        self.along: dict[str, slice] = {}
        self.total, self._parts, best = 0, [], 0.0
        for name, pairs in neighbours.items():
            keys = setting[pairs.first] * len(setting) + setting[pairs.second]
            _, examples, members = np.unique(keys, return_index=True, return_inverse=True)
            weights, squares = (np.bincount(members, pairs.weights**power) for power in (1, 2))
            sizes = weights**2 / np.where(squares > 0, squares, 1)
            chosen = np.flatnonzero((sizes > LEAST_SAMPLE_SIZE) | np.isclose(sizes, LEAST_SAMPLE_SIZE))
            self.total, best = self.total + len(sizes), max(best, sizes.max())
            if len(chosen):
                self.along[name] = slice(len(self.counted), len(self.counted) + len(chosen))
                self._parts.append((pairs, members, chosen, weights[chosen]))
                sides = codes[pairs.first[examples[chosen]]], codes[pairs.second[examples[chosen]]], sizes[chosen]
                self.counted += [_environment(labels, name, *own) for own in zip(*sides, strict=True)]
        self.unseen = [name for name in neighbours if name not in self.along]
        self.why_none = "" if self.counted else self._why_none(size, int(np.bincount(setting).max()), best)

    @property
    def coverage(self) -> str:
        """A low sign error is no comfort where nothing was tested."""
        gap = f", and none that varies {' or '.join(self.unseen)}" * bool(self.unseen)
        share = f"{len(self.counted):,} of {self.total:,}"
        return f"the sign errors cover the {share} environments whose gaps differ enough{gap}"

    def sign_errors(self, values: np.ndarray) -> np.ndarray:
        """One for each of `counted`."""
        errors = [
            np.bincount(members, pairs.weights * (1 - pairs.agreements(values)) / 2)[chosen] / weights
            for pairs, members, chosen, weights in self._parts
        ]
        return np.concatenate([[], *errors]).clip(0, 1)

    def worst(self, errors: np.ndarray) -> Environment:
        """Among equals, the one with the most evidence."""
        equals = (self.counted[index] for index in np.flatnonzero(errors == errors.max()))
        return max(equals, key=lambda own: own.effective_sample_size)

    def _why_none(self, test_size: int | None, seeds: int, best_size: float) -> str:
        if not self.total:
            return (
                "no two settings differ in one hyperparameter alone. "
                f"It takes a grid with {_LEAST_SEEDS} or more seeds per setting"
            )
        if seeds < _LEAST_SEEDS:
            return f"it takes {_LEAST_SEEDS} or more seeds per setting, and the most here is {seeds}"
        if test_size is None:
            return "the size of the test set is not known. Give --test-size"
        if not best_size:
            return f"no two gaps in one differ by enough for {test_size:,} test examples. It takes a larger test set"
        needed = math.ceil(seeds * math.sqrt(LEAST_SAMPLE_SIZE / best_size))  # the pairs grow with the seeds' square
        return (
            f"too few of their pairs have gaps that surely differ (an effective sample size of {best_size:.1f} "
            f"at best, where {LEAST_SAMPLE_SIZE} is needed). It would take about {needed} seeds per setting"
        )


def _environment(
    labels: dict[str, list[str]], varied: str, first: np.ndarray, second: np.ndarray, size: float
) -> Environment:
    index, settings = list(labels).index(varied), zip(labels.items(), first, strict=True)
    others = [f"{name} = {values[code]}" for (name, values), code in settings if name != varied and len(values) > 1]
    return Environment(varied, labels[varied][first[index]], labels[varied][second[index]], ", ".join(others), size)
