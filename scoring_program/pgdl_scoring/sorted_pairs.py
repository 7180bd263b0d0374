"""The exact score of thousands of models, counted as a merge sort counts inversions: in n log n steps."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from .mutual_information import MutualInformation, entropy_of_cells, information_ratios
from .pair_bits import Ranked


class _Ranges(NamedTuple):
    """A set of pairs: model `upper[i]` with each of `lower[starts[i] : ends[i]]`."""

    upper: np.ndarray
    lower: np.ndarray
    starts: np.ndarray
    ends: np.ndarray


class SortedGrid(MutualInformation):
    def scores_by_choice(self, gaps: np.ndarray, values: np.ndarray) -> np.ndarray:
        if max(gaps.ndim, values.ndim) > 1:
            return np.stack(list(map(self.scores_by_choice, *np.broadcast_arrays(gaps, values))))
        first, second = Ranked.of(gaps), Ranked.of(values)
        relations = [_above(first)], [_above(second)], list(_above_in_both(first.below[0], second.below[0]))
        ratios = []
        for groups in self.splits:
            pairs = np.outer(np.bincount(groups), np.bincount(groups))
            counts = (_count(groups, relation) for relation in relations)
            ratios.append(information_ratios(lambda *own: entropy_of_cells(*own).sum(), pairs, *counts))
        return np.array(ratios)


def _above(ranked: Ranked) -> _Ranges:
    below = ranked.below[0]
    return _Ranges(np.arange(len(below)), ranked.order[0], np.zeros_like(below), below)


def _above_in_both(first: np.ndarray, second: np.ndarray) -> Iterator[_Ranges]:
    """From two sets of ranks. A pair is found at the highest bit in which its second ranks differ."""
    order = np.lexsort((-second, first))  # of two that tie in the first, the later is then never above in the second
    for bit in reversed(range(int(second.max()).bit_length())):
        blocks, is_upper = second[order] >> (bit + 1), (second[order] >> bit) % 2 == 1
        starts, ends = np.searchsorted(blocks[~is_upper], blocks[is_upper]), np.cumsum(~is_upper)[is_upper]
        yield _Ranges(order[is_upper], order[~is_upper], starts, ends)
        order = order[np.argsort(second[order] >> bit, kind="stable")]


def _count(groups: np.ndarray, relation: Sequence[_Ranges]) -> np.ndarray:
    """[the upper model's group, the lower one's]"""
    from scipy.sparse import coo_array

    size = groups.max() + 1
    counts = np.zeros((size, size), np.int64)
    for upper, lower, starts, ends in relation:
        running = np.zeros((len(lower) + 1, size), np.int64)
        running[np.arange(1, len(running)), groups[lower]] = 1
        edges = np.repeat([1, -1], len(upper)), (np.tile(groups[upper], 2), np.concatenate([ends, starts]))
        counts += coo_array(edges, (size, len(running))) @ np.cumsum(running, axis=0, out=running)
    return counts
