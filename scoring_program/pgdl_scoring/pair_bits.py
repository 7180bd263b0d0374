"""Counts pairs of models 64 at a time. For a large task that is much faster than comparing each pair."""

from typing import NamedTuple

import numpy as np

LARGE_TASK = 128  # models. Up to here, products of matrices are about as fast, and need less set-up
HUGE_TASK = 4096  # beyond this, sorting is faster

_WORDS_AT_ONCE = 2**17  # so that a chunk stays in the processor's cache


class Ranked(NamedTuple):
    """Both are [draws, models]."""

    order: np.ndarray  # the models, from the lowest value up
    below: np.ndarray  # for each model, how many have a lower value

    @classmethod
    def of(cls, values: np.ndarray) -> "Ranked":
        order = np.argsort(np.atleast_2d(values), axis=1)
        ordered = np.take_along_axis(np.atleast_2d(values), order, 1)
        starts = np.zeros_like(order)
        starts[:, 1:] = np.where(ordered[:, 1:] > ordered[:, :-1], np.arange(1, order.shape[1]), 0)
        below = np.empty_like(order)
        np.put_along_axis(below, order, np.maximum.accumulate(starts, axis=1), 1)
        return cls(order, below)

    def rows(self, draws: slice | np.ndarray) -> "Ranked":
        return Ranked(self.order[draws], self.below[draws])


class PairBits:
    """For one split of the models into groups. Each model is a bit, and each group has words of its own."""

    def __init__(self, groups: np.ndarray) -> None:
        sizes = np.bincount(groups)
        words = -(-sizes // 64)
        self._by_group = np.argsort(groups, kind="stable")
        self._first_models, self._first_words = np.cumsum(sizes) - sizes, np.cumsum(words) - words
        places = np.argsort(self._by_group) - self._first_models[groups]
        self._word, self._bit = (
            self._first_words[groups] + places // 64,
            np.uint64(1) << (places % 64).astype(np.uint64),
        )
        self._width = int(words.sum())

    def count(self, fixed: Ranked, drawn: Ranked) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """In each cell, the pairs whose first model is above the second in `fixed` (one draw), in `drawn`, and in both.

        Each result is [cells, draws], a cell being a pair of groups.
        """
        mask, own, both = self._lower(fixed), [], []
        step = max(1, _WORDS_AT_ONCE // mask.size)
        for start in range(0, len(drawn.order), step):
            lower = self._lower(drawn.rows(slice(start, start + step)))
            own.append(self._by_cell(lower))
            both.append(self._by_cell(np.bitwise_and(lower, mask, out=lower)))
        return self._by_cell(mask).T, np.concatenate(own).T, np.concatenate(both).T

    def _lower(self, ranked: Ranked) -> np.ndarray:
        """[draws, words, models]: for each model, group by group, the set of those with a lower value."""
        draws, models = ranked.order.shape
        lowest = np.zeros((draws, self._width, models + 1), np.uint64)  # the sets of the lowest 0, 1, 2 ... models
        lowest[np.arange(draws)[:, None], self._word[ranked.order], np.arange(1, models + 1)] = self._bit[ranked.order]
        np.cumsum(lowest, axis=2, out=lowest)
        lower = np.empty((draws, self._width, models), np.uint64)
        for sets, below, out in zip(lowest, ranked.below[:, self._by_group], lower, strict=True):
            sets.take(below, axis=1, out=out, mode="clip")
        return lower

    def _by_cell(self, bits: np.ndarray) -> np.ndarray:
        cells = np.add.reduceat(np.bitwise_count(bits), self._first_models, axis=2, dtype=np.int32)
        if self._width > len(self._first_words):
            cells = np.add.reduceat(cells, self._first_words, axis=1, dtype=np.int32)
        return cells.swapaxes(1, 2).reshape(len(bits), -1).astype(np.intp)
