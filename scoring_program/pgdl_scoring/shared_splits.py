"""Lets several choices of two hyperparameters share one count of a large task's pairs.

Counting costs the same for any split whose groups fill their words. So a split by three or four hyperparameters
costs little more than one by two, and every choice among them can sum its cells from that one.
"""

import itertools
from collections.abc import Sequence

import numpy as np

from .pair_bits import PairBits, Ranked

Choice = tuple[int, int]

_WORDS_OF_OVERHEAD = 3  # what a count costs besides its words


class SharedSplit:
    def __init__(self, codes: np.ndarray, columns: Sequence[int], choices: Sequence[Choice]) -> None:
        self.choices, groups = choices, split_by(codes, columns)
        self._bits, self._size = PairBits(groups), groups.max() + 1
        one_of_each = codes[np.unique(groups, return_index=True)[1]]
        self._coarser = {choice: split_by(one_of_each, choice) for choice in choices}

    def count(self, fixed: Ranked, drawn: Ranked) -> dict[Choice, list[np.ndarray]]:
        """What `PairBits.count` gives for each choice's own split."""
        counts = [cells.copy().reshape(self._size, self._size, -1) for cells in self._bits.count(fixed, drawn)]
        return {choice: [_merge(cells, groups) for cells in counts] for choice, groups in self._coarser.items()}


def share_splits(codes: np.ndarray, choices: Sequence[Choice]) -> list[SharedSplit]:
    """Each choice is served by one split or more."""
    splits, left = [], set(choices)
    while left:
        columns = _widen(codes, list(min(left)), left)
        splits.append(SharedSplit(codes, columns, _among(columns, set(choices))))
        left -= set(splits[-1].choices)
    return splits


def _widen(codes: np.ndarray, columns: list[int], choices: set[Choice]) -> list[int]:
    """Takes in other hyperparameters while that lowers the cost for each of the choices that the split serves."""
    groups = split_by(codes, columns)

    def cost(other: int) -> float:
        sizes = np.unique(codes[:, other] * len(codes) + groups, return_counts=True)[1]
        return (np.ceil(sizes / 64).sum() + _WORDS_OF_OVERHEAD) / len(_among([*columns, other], choices))

    best = min([*columns[:1], *range(codes.shape[1])], key=cost)  # one that is in already wins a tie
    return columns if best in columns else _widen(codes, [*columns, best], choices)


def _among(columns: Sequence[int], choices: set[Choice]) -> list[Choice]:
    return [choice for choice in itertools.combinations(sorted(set(columns)), 2) if choice in choices]


def split_by(codes: np.ndarray, columns: Sequence[int]) -> np.ndarray:
    """[models]: each one's group, counting from 0 in the order of the columns' values."""
    groups = np.zeros(len(codes), int)
    for column in codes.T[list(columns)]:
        groups = np.unique(groups * (column.max() + 1) + column, return_inverse=True)[1]
    return groups


def _merge(cells: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """[fine groups, fine groups, draws] -> [cells, draws], where `groups` has the coarse group of each fine one."""
    members = [np.flatnonzero(groups == group) for group in range(groups.max() + 1)]
    by_first = np.stack([cells[fine].sum(axis=0) for fine in members])
    return np.stack([by_first[:, fine].sum(axis=1) for fine in members], axis=1).reshape(len(members) ** 2, -1)
