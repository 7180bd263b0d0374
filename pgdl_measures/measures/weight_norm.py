"""The 2020 kit's sample submission (Jiang et al., arXiv 2012.07976): the sum of squares of all weights."""

from typing import Any

import numpy as np

from pgdl_measures import opened
from pgdl_measures.sampling import require


def complexity(model: Any, dataset: Any, seed: int = 0, trainable_only: bool = False) -> float:
    """As in the kit, batch norm's running statistics count as weights, unless `trainable_only`."""
    weights = opened(model, dataset)[0].weights(trainable_only)
    require(weights or not trainable_only, "the model has no trainable weights. Unfreeze those that were trained")
    return float(sum(np.sum(array.astype(np.float64) ** 2) for array in weights))
