"""A baseline of the 2020 kit (Jiang et al., arXiv 2012.07976): how far training moved the weights."""

from typing import Any

import numpy as np

from pgdl_measures import opened
from pgdl_measures.sampling import require


def complexity(model: Any, dataset: Any, seed: int = 0, trainable_only: bool = False) -> float:
    """As in the kit, batch norm's running statistics count as weights, unless `trainable_only`."""
    network = opened(model, dataset)[0]
    pairs = list(zip(network.weights(trainable_only), network.weights(trainable_only, initial=True)))
    require(pairs or not trainable_only, "the model has no trainable weights. Unfreeze those that were trained")
    return float(sum(np.sum((trained.astype(np.float64) - initial) ** 2) for trained, initial in pairs))
