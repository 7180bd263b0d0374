"""The official score: the conditional mutual information between the order of gaps and the order of a measure."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .pair_bits import LARGE_TASK, Ranked
from .shared_splits import Choice, SharedSplit, share_splits, split_by

_PAIRS_PER_CHUNK = 2**19


class MutualInformation:
    """Sorts the ordered pairs of a task's models into cells, once for each choice of two hyperparameters.

    Each cell weighs as much as it has pairs. On a complete grid they all have as many, which is the official score.
    """

    def __init__(self, codes: np.ndarray) -> None:
        """`codes` is [models, hyperparameters], each entry the index of the model's value."""
        sizes = codes.max(axis=0) + 1
        # All single-valued hyperparameters split the models alike, so two of them give every choice there is.
        distinct = np.sort(np.append(np.flatnonzero(sizes > 1), np.flatnonzero(sizes == 1)[:2])).tolist()
        self.choices = list(itertools.combinations(distinct, 2))
        # A choice splits the models into groups. A cell is a pair of groups.
        self.splits = [split_by(codes, choice) for choice in self.choices]

    def scores(self, gaps: np.ndarray, values: np.ndarray) -> np.ndarray:
        """The task's score. Either argument is [models] or [draws, models]; the result is [] or [draws]."""
        return self.scores_by_choice(gaps, values).min(axis=-1)

    def scores_by_choice(self, gaps: np.ndarray, values: np.ndarray) -> np.ndarray:
        """As `scores`, before the minimum: [choices] or [draws, choices]."""
        raise NotImplementedError


def information_ratios(entropy: Callable[..., np.ndarray], pairs: Any, g: Any, m: Any, both: Any) -> np.ndarray:
    """From each cell's pairs, and those of them that are greater in gap, in measure and in both.

    `entropy` gets the counts of each outcome, and sums over the cells.
    """
    gap_entropy = entropy(g, pairs - g)
    information = gap_entropy + entropy(m, pairs - m) - entropy(both, g - both, m - both, pairs - g - m + both)
    with np.errstate(invalid="ignore", divide="ignore"):
        ratios = np.where(gap_entropy > 0, information / gap_entropy, np.nan)
    return np.clip(ratios, 0, 1).round(14)  # rounding: a measure that says nothing scores exactly 0


def entropy_of_cells(*counts: np.ndarray) -> np.ndarray:
    """Each cell's, times its number of pairs."""
    pairs, *parts = (own * np.log(np.maximum(own, 1.0)) for own in (sum(counts), *counts))
    return pairs - sum(parts)


class Grid(MutualInformation):
    """Compares every pair, for many draws at once."""

    def __init__(self, codes: np.ndarray) -> None:
        super().__init__(codes)
        self._shared = share_splits(codes, self.choices) if len(codes) > LARGE_TASK else []
        members = [np.equal.outer(np.arange(split.max() + 1), split) for split in self.splits]
        groups = np.array([len(rows) for rows in members])
        self._groups = list(map(slice, (np.cumsum(groups) - groups).tolist(), np.cumsum(groups).tolist()))
        self._first_cells = np.cumsum(groups**2) - groups**2
        pairs = [np.outer(rows.sum(axis=1), rows.sum(axis=1)).ravel() for rows in members]
        self._pairs = np.concatenate(pairs)[:, None]
        self._most_pairs = np.repeat([cells.max() for cells in pairs], groups**2)[:, None]
        # One product gives two counts, as the low and high bits of a whole number, which the type must hold exactly.
        self._bits = int(self._pairs.max()).bit_length()
        exact = np.float32 if self._bits <= 12 else np.float64
        self._members = np.concatenate(members).astype(exact)  # [all choices' groups, models]
        counts = np.arange(self._pairs.max() + 1)
        self._n_log_n = counts * np.log(np.maximum(counts, 1))

    def scores_by_choice(self, gaps: np.ndarray, values: np.ndarray) -> np.ndarray:
        if self._shared and min(gaps.ndim, values.ndim) == 1:
            ranked = Ranked.of(gaps), Ranked.of(values)
            by_choice: dict[Choice, np.ndarray] = {}
            for split in self._shared:
                by_choice |= self._ratios_by_bits(split, *ranked)
            ratios = np.stack([by_choice[choice] for choice in self.choices], axis=1)
            return ratios[0] if gaps.ndim == values.ndim else ratios
        if gaps.ndim == values.ndim == 1:
            return self._ratios(gaps[None], values[None])[0]
        draws, models = np.broadcast_shapes(gaps.shape, values.shape)
        step = max(1, _PAIRS_PER_CHUNK // models**2)

        def chunk(array: np.ndarray, start: int) -> np.ndarray:
            return array[None] if array.ndim == 1 else array[start : start + step]

        return np.concatenate([self._ratios(chunk(gaps, i), chunk(values, i)) for i in range(0, draws, step)])

    def _ratios(self, gaps: np.ndarray, values: np.ndarray) -> np.ndarray:
        is_turned = len(gaps) > len(values)
        fixed, drawn = (values, gaps) if is_turned else (gaps, values)
        greater = _greater(fixed).astype(self._members.dtype)
        packed = self._count(_greater(drawn) * (greater * 2**self._bits + 1))
        counts = self._count(greater), packed & (2**self._bits - 1)
        g, m = counts[::-1] if is_turned else counts
        return self._information_ratios(g, m, packed >> self._bits, slice(None), self._first_cells).T

    def scores_above(
        self, gaps: np.ndarray, values: np.ndarray, floor: float, order: Sequence[SharedSplit]
    ) -> np.ndarray:
        """For a large task: the scores of [draws, models] values, with NaN for each that is under `floor`.

        The score is a minimum, so a draw is dropped at the first split that puts it there. They are tried in `order`.
        """
        fixed, drawn, scores = Ranked.of(gaps), Ranked.of(values), np.ones(len(values))
        for split in order:
            if len(left := np.flatnonzero(scores >= floor)):
                ratios = self._ratios_by_bits(split, fixed, drawn.rows(left))
                scores[left] = np.min([scores[left], *ratios.values()], axis=0)
        return np.where(scores >= floor, scores, np.nan)

    def quickest_order(self, is_under: np.ndarray) -> list[SharedSplit]:
        """An `order` for `scores_above`, from [draws, choices]: whether each put a trial draw under the floor."""
        drops = {split: is_under[:, list(map(self.choices.index, split.choices))].any(axis=1) for split in self._shared}
        order, left = [], np.ones(len(is_under), bool)
        while drops:
            order.append(max(drops, key=lambda split: np.count_nonzero(drops[split] & left)))
            left &= ~drops.pop(order[-1])
        return order

    def _ratios_by_bits(self, split: SharedSplit, gaps: Ranked, values: Ranked) -> dict[Choice, np.ndarray]:
        if len(gaps.order) == 1:
            counts = split.count(gaps, values)
        else:
            counts = {choice: [g, m, both] for choice, (m, g, both) in split.count(values, gaps).items()}
        ratios = {}
        for choice, (g, m, both) in counts.items():
            start = self._first_cells[self.choices.index(choice)]
            ratios[choice] = self._information_ratios(g, m, both, slice(start, start + len(both)), np.zeros(1, int))[0]
        return ratios

    def _information_ratios(
        self, g: np.ndarray, m: np.ndarray, both: np.ndarray, cells: slice, first_cells: np.ndarray
    ) -> np.ndarray:
        """From [cells, draws] counts of the pairs greater in gap, in measure and in both: [choices, draws]."""
        pairs = self._pairs[cells]

        def entropy(*counts: np.ndarray) -> np.ndarray:
            per_cell = (self._n_log_n[pairs] - sum(self._n_log_n[count] for count in counts)) / self._most_pairs[cells]
            return np.add.reduceat(per_cell, first_cells)

        return information_ratios(entropy, pairs, g, m, both)

    def _count(self, weights: np.ndarray) -> np.ndarray:
        """From [models, models, draws], the sum over each cell's pairs: [cells, draws]."""
        models, _, draws = weights.shape
        by_first = (self._members @ weights.reshape(models, -1)).reshape(-1, models, draws)
        cells = [(self._members[groups] @ by_first[groups]).reshape(-1, draws) for groups in self._groups]
        return np.concatenate(cells).astype(np.intp)


def _greater(values: np.ndarray) -> np.ndarray:
    """[draws, models] -> [models, models, draws], strict."""
    columns = np.ascontiguousarray(values.T)
    return columns[:, None] > columns[None, :]
