"""The score as the 2020 kit computes it: Python loops over pairs. The tests hold ours against it too."""

import itertools
import math
from collections import Counter, defaultdict

import numpy as np


def score_with_loops(codes: np.ndarray, gaps: np.ndarray, values: np.ndarray) -> float:
    models = list(zip(codes.tolist(), gaps.tolist(), values.tolist(), strict=True))
    ratios = []
    for i, j in itertools.combinations(range(codes.shape[1]), 2):
        cells: dict[tuple[int, ...], Counter[tuple[bool, bool]]] = defaultdict(Counter)
        for (a, gap_a, value_a), (b, gap_b, value_b) in itertools.product(models, repeat=2):
            cells[a[i], a[j], b[i], b[j]][gap_a > gap_b, value_a > value_b] += 1
        information = entropy = 0.0
        for cell in cells.values():
            for (g, m), count in cell.items():
                p = count / cell.total()
                p_g = (cell[g, True] + cell[g, False]) / cell.total()
                p_m = (cell[True, m] + cell[False, m]) / cell.total()
                information += p * math.log(p / (p_g * p_m))
                entropy -= p * math.log(p_g)
        ratios.append(information / entropy)
    return min(ratios)
