"""Kendall's tau in the place of the score, for a design on which the score is not defined."""

import numpy as np

from .pair_bits import HUGE_TASK, PairBits, Ranked


class Kendall:
    def scores(self, gaps: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Tau-b, and 0 for a constant. One argument is [models]. The other may be [draws, models]."""
        shape = np.broadcast_shapes(gaps.shape, values.shape)
        if shape[-1] > HUGE_TASK:
            from scipy.stats import kendalltau

            rows = (np.broadcast_to(array, shape).reshape(-1, shape[-1]) for array in (gaps, values))
            return np.nan_to_num([own.statistic for own in map(kendalltau, *rows)]).reshape(shape[:-1])
        fixed, drawn = sorted((gaps, values), key=np.ndim)
        bits, ranked = PairBits(np.zeros(len(fixed), int)), Ranked.of(drawn)
        fixed_pairs, drawn_pairs, agree = bits.count(Ranked.of(fixed), ranked)
        disagree = bits.count(Ranked.of(-fixed), ranked)[2]
        return ((agree - disagree) / np.sqrt(np.maximum(fixed_pairs * drawn_pairs, 1))).round(14).reshape(shape[:-1])


def kendall_tau(gaps: np.ndarray, values: np.ndarray) -> float | None:
    """Tau-b of one measure. None for a constant one."""
    is_constant = (gaps == gaps[0]).all() or (values == values[0]).all()
    return None if is_constant else float(Kendall().scores(gaps, values))
