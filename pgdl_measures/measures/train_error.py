"""A control: the error on the training set. A measure that does no better has only found the underfitted models."""

from __future__ import annotations

from typing import Any

import numpy as np

from pgdl_measures import opened
from pgdl_measures.data import rows
from pgdl_measures.data.examples import TrainingSet
from pgdl_measures.sampling import per_task


def complexity(model: Any, dataset: Any, examples: int = 100_000, seed: int = 0) -> float:
    network, training = opened(model, dataset)
    indices, held = _examples(training, examples, seed)
    predicted = [network.logits(inputs).argmax(axis=1) for inputs in held or training.chunks(indices)]
    return float(np.mean(np.concatenate(predicted) != training.labels[indices]))


@per_task
def _examples(training: TrainingSet, count: int, seed: int) -> tuple[np.ndarray, list[Any]]:
    """Their indices, and the inputs themselves unless they are so many that each model must read them again."""
    indices = np.sort(training.sample_indices(count, seed))
    is_small = rows.has_room(len(indices) * rows.row_bytes(training.shape))
    return indices, training.kept(training.inputs(indices)) if is_small else []
