"""Estimates a score from one fixed sample of the pairs, so that a draw of luck costs the same for any number of runs.

One of the two arguments of `scores` is [models]. The other may be [draws, models].
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from .mutual_information import MutualInformation, entropy_of_cells, information_ratios

SAMPLED_TASK = 2048  # models. Up to here, every pair is counted
PAIRS = 2**18

_PAIRS_PER_CELL = 16
_FEWEST_PAIRS, _PAIRS_OVER_ALL_CHOICES = 2**15, 2**24
_COMPARISONS_AT_ONCE = 2**22


class PairSample:
    """Ordered pairs, drawn with replacement."""

    def __init__(self, models: int, size: int = PAIRS) -> None:
        first, self.second = np.random.default_rng(0).integers(models, size=(2, size))
        self.first, self.size = np.sort(first), size

    def sides(self, values: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The values of each pair's two models, as [pairs, draws], for a few draws at a time."""
        values, step = np.atleast_2d(values), max(_COMPARISONS_AT_ONCE // self.size, 4)
        for start in range(0, len(values), step):
            columns = np.ascontiguousarray(values[start : start + step].T)
            yield columns.take(self.first, axis=0), columns.take(self.second, axis=0)


class SampledGrid(MutualInformation):
    def __init__(self, codes: np.ndarray) -> None:
        super().__init__(codes)
        groups = np.array([split.max() + 1 for split in self.splits])
        size = np.clip(_PAIRS_OVER_ALL_CHOICES // len(groups), _FEWEST_PAIRS, PAIRS)
        self.sample = sample = PairSample(len(codes), int(max(size, _PAIRS_PER_CELL * self.most_groups**2)))
        self._first_cells, self._cell_count = np.cumsum(groups**2) - groups**2, int(np.sum(groups**2))
        self._cells = np.empty((sample.size, len(groups)), np.int32)
        for cells, split, count, start in zip(self._cells.T, self.splits, groups, self._first_cells, strict=True):
            cells[:] = start + split[sample.first] * count + split[sample.second]

    def scores_by_choice(self, gaps: np.ndarray, values: np.ndarray) -> np.ndarray:
        from scipy.sparse import csc_array

        fixed, drawn = (gaps, values) if gaps.ndim == 1 else (values, gaps)
        # Each cell has two rows: for its pairs that are not greater in the fixed argument, and for those that are.
        rows = (2 * self._cells + np.greater(*next(self.sample.sides(fixed)))).ravel()
        starts = np.arange(0, len(rows) + 1, len(self.choices), dtype=np.int32)
        members = csc_array((np.ones(len(rows), np.float32), rows, starts), (2 * self._cell_count, self.sample.size))

        def count(holds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            counts = (members @ holds.astype(np.float32)).astype(float)
            return counts[::2] + counts[1::2], counts[1::2]

        (pairs, in_fixed), parts = count(np.ones((self.sample.size, 1))), []
        for sides in self.sample.sides(drawn):
            in_drawn, both = count(np.greater(*sides))
            g, m = (in_fixed, in_drawn) if fixed is gaps else (in_drawn, in_fixed)
            parts.append(information_ratios(self._entropy, pairs, g, m, both).T)
        return np.concatenate(parts) if drawn.ndim > 1 else parts[0][0]

    def _entropy(self, *counts: np.ndarray) -> np.ndarray:
        """A sample's entropy falls short by half a unit for each outcome beyond the first (Miller and Madow)."""
        outcomes = sum(own > 0 for own in counts)
        return np.add.reduceat(entropy_of_cells(*counts) + np.maximum(outcomes - 1, 0) / 2, self._first_cells)


class SampledKendall:
    def __init__(self, models: int) -> None:
        self.sample = PairSample(models)

    def scores(self, gaps: np.ndarray, values: np.ndarray) -> np.ndarray:
        fixed, drawn = sorted((gaps, values), key=np.ndim)
        signs, parts = _signs(*next(self.sample.sides(fixed)))[:, 0], []
        for others in (_signs(*sides) for sides in self.sample.sides(drawn)):
            parts.append(signs @ others / np.sqrt(np.maximum(signs @ signs * (np.ones_like(signs) @ abs(others)), 1)))
        return np.concatenate(parts).astype(float).reshape(drawn.shape[:-1])


def _signs(first: np.ndarray, second: np.ndarray) -> Any:
    return np.subtract(first > second, first < second, dtype=np.float32)
