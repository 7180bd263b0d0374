"""The squared path norm (Neyshabur et al., arXiv 1506.02617), as Jiang et al. compute it (arXiv 1912.02178)."""

from __future__ import annotations

from typing import Any

import numpy as np

from pgdl_measures.measures.shared.norms import squared_path_norm
from pgdl_measures.sampling import require


def complexity(model: Any, dataset: Any, seed: int = 0) -> float:
    total = squared_path_norm(model, dataset)
    require(
        np.isfinite(total), "the path norm of this model is beyond the range of float32. Choose another measure for it"
    )
    return total
