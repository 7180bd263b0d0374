"""Why a measure scores as it does: the pairs that it gets most wrong, and which other measures it resembles."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from .assessment import Assessment
from .reference import Reference

MOST_CORRELATED = 24  # measures; more would not fit across a page
_PAIRS_SHOWN = 3


class Side(NamedTuple):
    model: str
    setting: str
    gap: float
    value: float


class WrongPairs:
    """Among the pairs of models that differ in one hyperparameter alone, those whose gaps differ most come first."""

    def __init__(self, reference: Reference) -> None:
        self._reference, self._pairs, gaps = reference, {}, reference.gaps
        for name, pairs in reference.neighbours.items():
            sides = np.stack([pairs.first, pairs.second])
            larger, smaller = np.where(pairs.gap_signs > 0, sides, sides[::-1])[:, pairs.gap_signs != 0]
            order = np.lexsort((smaller, larger, gaps[smaller] - gaps[larger]))
            self._pairs[name] = np.stack([larger, smaller], axis=1)[order]

    def of(self, values: np.ndarray) -> list[tuple[str, Side, Side]]:
        """By hyperparameter: the model with the larger gap, and one that the measure does not put below it."""
        reference, found = self._reference, []
        for name, pairs in self._pairs.items():
            labels, index = reference.hyperparameters[name], list(reference.hyperparameters).index(name)
            for pair in pairs[np.flatnonzero(values[pairs[:, 0]] <= values[pairs[:, 1]])[:_PAIRS_SHOWN]]:
                larger, smaller = (
                    Side(reference.models[i], labels[reference.codes[i, index]], reference.gaps[i], values[i])
                    for i in pair
                )
                found.append((name, larger, smaller))
        return found


def rank_correlations(rows: Sequence[Assessment]) -> np.ndarray:
    """[rows, rows]: Spearman's. NaN for a constant measure."""
    return pd.DataFrame(dict(enumerate(row.values for row in rows))).corr("spearman").to_numpy()
