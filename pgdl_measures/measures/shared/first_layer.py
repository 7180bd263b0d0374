"""The margin in the first layer's space, which `mixup_margin` and `augment_margin` take on different examples."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.stats import trim_mean

from pgdl_measures.networks.base import VALUES, Network, first_layer_output, normalised_margins_of

_BATCH_SIZE = 50


def first_layer_margin(network: Network, inputs: Any, labels: np.ndarray, trim: float) -> float:
    """The mean gradient-normalised margin, over the root of the features' trimmed mean variance."""
    margins: list[np.ndarray] = []
    # Sums stand for the features, which in a wide layer would fill the memory. They are centred, for float32's sake.
    centre, sums, squares = None, np.zeros(1), np.zeros(1)
    for batch in network.gradient_statistics(inputs, labels, [first_layer_output(network)], _BATCH_SIZE, VALUES):
        margins.append(normalised_margins_of(batch, labels[len(margins) * _BATCH_SIZE :][:_BATCH_SIZE]))
        centre = batch.values[0].copy() if centre is None else centre
        offsets = batch.values - centre
        sums, squares = sums + offsets.sum(axis=0), squares + np.einsum("ef,ef->f", offsets, offsets)
    variance = max(trim_mean(squares / len(labels) - (sums / len(labels)) ** 2, trim), 1e-24)  # a dead layer has none
    return float(np.concatenate(margins).mean() / np.sqrt(variance))
