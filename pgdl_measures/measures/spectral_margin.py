"""The product of the layers' spectral norms over the margin (Bartlett et al., arXiv 1706.08498), as a logarithm."""

from __future__ import annotations

from typing import Any

import numpy as np

from pgdl_measures import opened
from pgdl_measures.measures.shared.norms import TINY, matrices_of, spectral_norm, training_margins
from pgdl_measures.sampling import require


def complexity(model: Any, dataset: Any, examples: int = 5000, quantile: float = 0.1, seed: int = 0) -> float:
    """As in Dziugaite et al. (arXiv 2010.11924), a negative margin counts by its size."""
    require(0 <= quantile <= 1, "quantile must be from 0 to 1")
    network, training = opened(model, dataset)
    norms = [spectral_norm(matrix) for matrix in matrices_of(network.affine_maps())]
    margin = np.quantile(training_margins(network, training, examples, seed), quantile)
    return float(np.log(np.maximum(norms, TINY)).sum() - np.log(max(abs(margin), TINY)))
