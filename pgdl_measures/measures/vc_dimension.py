"""A baseline of the 2020 kit (Jiang et al., arXiv 2012.07976): a bound on the network's VC dimension."""

import math
from typing import Any

from pgdl_measures import opened
from pgdl_measures.networks.base import require_linear


def complexity(model: Any, dataset: Any, image_side: int = 32, seed: int = 0) -> float:
    """`image_side` stays 32 for any data, as in the kit. It cannot reorder networks of one depth."""
    kernels = opened(model, dataset)[0].kernel_sizes()
    require_linear(kernels)
    depth = len(kernels)
    return depth + 2 * depth * math.log(22 * depth * image_side**2) * sum(kernels)
