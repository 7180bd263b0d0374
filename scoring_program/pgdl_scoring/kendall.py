"""Kendall's tau in the place of the score, for a design on which the score is not defined."""

from typing import Any

import numpy as np

from .pair_bits import HUGE_TASK, LARGE_TASK, PairBits, Ranked

_PAIRS_PER_CHUNK = 2**22


class Kendall:
    def scores(self, gaps: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Tau-b, and 0 for a constant. Either argument is [models] or [draws, models], as for `Grid.scores`."""
        shape = np.broadcast_shapes(gaps.shape, values.shape)
        if shape[-1] > HUGE_TASK:
            from scipy.stats import kendalltau

            rows = (np.broadcast_to(array, shape).reshape(-1, shape[-1]) for array in (gaps, values))
            return np.nan_to_num([own.statistic for own in map(kendalltau, *rows)]).reshape(shape[:-1])
        if shape[-1] > LARGE_TASK and min(gaps.ndim, values.ndim) == 1:
            return _tau_by_bits(*sorted((gaps, values), key=np.ndim)).reshape(shape[:-1])
        gaps, values = (np.broadcast_to(array, shape).reshape(-1, shape[-1]) for array in (gaps, values))
        step = max(1, _PAIRS_PER_CHUNK // shape[-1] ** 2)
        chunks = (_tau(gaps[start : start + step], values[start : start + step]) for start in range(0, len(gaps), step))
        return np.concatenate(list(chunks)).reshape(shape[:-1])


def kendall_tau(gaps: np.ndarray, values: np.ndarray) -> float | None:
    """Tau-b of one measure. None for a constant one."""
    is_constant = (gaps == gaps[0]).all() or (values == values[0]).all()
    return None if is_constant else float(Kendall().scores(gaps, values))


def _tau(gaps: np.ndarray, values: np.ndarray) -> np.ndarray:
    gap_greater, value_greater = (array[:, :, None] > array[:, None, :] for array in (gaps, values))
    relations = gap_greater & value_greater, gap_greater & value_greater.swapaxes(1, 2), gap_greater, value_greater
    return _from_counts(*(np.count_nonzero(pairs, axis=(1, 2)) for pairs in relations))


def _tau_by_bits(fixed: np.ndarray, drawn: np.ndarray) -> np.ndarray:
    bits, ranked = PairBits(np.zeros(len(fixed), int)), Ranked.of(drawn)
    fixed_pairs, drawn_pairs, agree = bits.count(Ranked.of(fixed), ranked)
    return _from_counts(agree, bits.count(Ranked.of(-fixed), ranked)[2], fixed_pairs, drawn_pairs)


def _from_counts(agree: Any, disagree: Any, first_pairs: Any, second_pairs: Any) -> np.ndarray:
    return ((agree - disagree) / np.sqrt(np.maximum(first_pairs * second_pairs, 1))).round(14)
