"""The 2020 kit's baseline (Jiang et al., arXiv 2012.07976): the Jacobian's mean square, averaged over layers."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from pgdl_measures import opened
from pgdl_measures.data.examples import TrainingSet
from pgdl_measures.data.rows import rows_of
from pgdl_measures.networks.base import require_unshifted
from pgdl_measures.sampling import per_task, require


def complexity(model: Any, dataset: Any, batches: int = 33, batch_size: int = 16, seed: int = 0) -> float:
    require(batches >= 1 and batch_size >= 1, "batches and batch_size must be 1 or more")
    network, examples = opened(model, dataset)
    require_unshifted(network)
    inputs = _inputs(examples, batches * batch_size, seed)
    if not examples.is_of_a_task:
        return network.jacobian_squares(inputs, batch_size) / len(inputs)
    # Whole batches weigh alike, so they can share calls. As in the kit, a short last one weighs as much as they do.
    parts = [part for part in np.split(np.arange(len(inputs)), [len(inputs) - len(inputs) % batch_size]) if len(part)]
    sums = [network.jacobian_squares(rows_of(inputs, part), batch_size) / min(len(part), batch_size) for part in parts]
    return sum(sums) / math.ceil(len(inputs) / batch_size)


@per_task
def _inputs(examples: TrainingSet, count: int, seed: int) -> Any:
    source, indices = examples.first_or_drawn(count, seed)
    return examples.kept(source.inputs(indices))[0]
