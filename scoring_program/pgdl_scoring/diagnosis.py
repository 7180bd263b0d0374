"""Why a measure scores as it does: the pairs that it gets most wrong, and which other measures it resembles."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from .assessment import Assessment
from .ranks import neighbours
from .reference import Reference

_PAIRS_SHOWN = 3


class Side(NamedTuple):
    model: str
    setting: str
    gap: float
    value: float


class Neighbours:
    """The pairs of models that differ in one hyperparameter alone, those whose gaps differ most first."""

    def __init__(self, reference: Reference) -> None:
        self._reference, self._pairs = reference, {}
        for index, name in enumerate(reference.hyperparameters):
            gaps = reference.gaps
            larger, smaller = np.nonzero(neighbours(reference.codes, index) & (gaps[:, None] > gaps))
            order = np.argsort(gaps[smaller] - gaps[larger], kind="stable")
            self._pairs[name] = np.stack([larger, smaller], axis=1)[order]

    def most_wrong(self, values: np.ndarray) -> list[tuple[str, Side, Side]]:
        """By hyperparameter: the model with the larger gap, and one that the measure does not put below it."""
        reference, found = self._reference, []
        for index, (name, pairs) in enumerate(self._pairs.items()):
            labels = reference.hyperparameters[name]
            for pair in pairs[values[pairs[:, 0]] <= values[pairs[:, 1]]][:_PAIRS_SHOWN]:
                larger, smaller = (
                    Side(reference.models[i], labels[reference.codes[i, index]], reference.gaps[i], values[i])
                    for i in pair
                )
                found.append((name, larger, smaller))
        return found


def rank_correlations(rows: Sequence[Assessment]) -> np.ndarray:
    """[rows, rows]: Spearman's. NaN for a constant measure."""
    return pd.DataFrame(dict(enumerate(row.values for row in rows))).corr("spearman").to_numpy()
