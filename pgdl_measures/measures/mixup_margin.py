"""The margin at same-class midpoints, in the first layer's space (Natekar and Sharma, arXiv 2012.02775)."""

from __future__ import annotations

from typing import Any

import numpy as np

from pgdl_measures import opened
from pgdl_measures.data.examples import TrainingSet
from pgdl_measures.data.rows import Rows
from pgdl_measures.measures.shared.first_layer import first_layer_margin
from pgdl_measures.sampling import per_task, require, same_class_partners, stored


def complexity(model: Any, dataset: Any, midpoints: int = 500, trim: float = 0.05, seed: int = 0) -> float:
    network, examples = opened(model, dataset, for_mixing=True)
    return -first_layer_margin(network, *_midpoints(examples, midpoints, seed), trim)


@per_task
def _midpoints(examples: TrainingSet, count: int, seed: int) -> tuple[Any, np.ndarray]:
    rng = np.random.RandomState(seed)
    partners = same_class_partners(rng, examples.labels)
    paired = np.flatnonzero(partners != np.arange(len(partners)))
    require(len(paired) and count >= 1, "mixup_margin needs two examples of one class, and 1 or more midpoints")
    chosen = rng.permutation(paired)[:count]
    ends, labels = stored(examples, np.concatenate([chosen, partners[chosen]]))
    (midpoints,) = examples.kept(
        Rows(len(chosen), ends.shape[1:], lambda rows: (ends[rows] + ends[len(chosen) + rows]) / 2, ends.dtype)
    )
    return midpoints, labels[: len(chosen)]
