"""The squared path norm (Neyshabur et al., arXiv 1506.02617), as Jiang et al. compute it (arXiv 1912.02178)."""

from __future__ import annotations

from typing import Any

import numpy as np

from pgdl_measures.embeddings import opened_for_blending
from pgdl_measures.sampling import (
    require,
)


def complexity(model: Any, dataset: Any, seed: int = 0) -> float:
    """The sum of the logits for an input of ones, once every kernel and bias is squared."""
    network, examples = opened_for_blending(model, dataset)
    maps = network.affine_maps()
    squared = [own._replace(kernels=[k**2 for k in own.kernels], biases=[b**2 for b in own.biases]) for own in maps]
    with network.other_weights() as logits_with:
        total = float(np.sum(logits_with(squared, examples.ones())))
    require(np.isfinite(total), "the path norm of this model is beyond the range of float32")
    return total
