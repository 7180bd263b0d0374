"""Kendall's tau in the place of the score, for a design on which the score is not defined."""

import numpy as np

_PAIRS_PER_CHUNK = 2**22


class Kendall:
    def scores(self, gaps: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Tau-b, and 0 for a constant. Either argument is [models] or [draws, models], as for `Grid.scores`."""
        shape = np.broadcast_shapes(gaps.shape, values.shape)
        gaps, values = (np.broadcast_to(array, shape).reshape(-1, shape[-1]) for array in (gaps, values))
        step = max(1, _PAIRS_PER_CHUNK // shape[-1] ** 2)
        chunks = (_tau(gaps[start : start + step], values[start : start + step]) for start in range(0, len(gaps), step))
        return np.concatenate(list(chunks)).reshape(shape[:-1])


def _tau(gaps: np.ndarray, values: np.ndarray) -> np.ndarray:
    gap_greater, value_greater = (array[:, :, None] > array[:, None, :] for array in (gaps, values))
    relations = gap_greater & value_greater, gap_greater & value_greater.swapaxes(1, 2), gap_greater, value_greater
    agree, disagree, gap_pairs, value_pairs = (np.count_nonzero(pairs, axis=(1, 2)) for pairs in relations)
    return ((agree - disagree) / np.sqrt(np.maximum(gap_pairs * value_pairs, 1))).round(14)
