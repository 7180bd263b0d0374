"""1 / sigma^2, where weight noise of size sigma costs ten points of accuracy (Jiang et al., arXiv 1912.02178)."""

from __future__ import annotations

from typing import Any

from pgdl_measures import opened
from pgdl_measures.measures.shared.flatness import tolerated_sigma


def complexity(
    model: Any, dataset: Any, drop: float = 0.1, draws: int = 10, examples: int = 256, seed: int = 0
) -> float:
    return tolerated_sigma(*opened(model, dataset), drop, draws, examples, seed) ** -2
