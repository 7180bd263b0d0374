"""How the decision boundary crowds new examples, across scales.

u(eps) is the error on blends of training examples, when noise of size eps enters every layer, minus the training
error. As with the uncertainty exponent of Grebogi et al. (1983), it grows like k * eps^alpha over a range of scales.
"""

from __future__ import annotations

from typing import Any, Sequence

import numpy as np
from scipy.special import ndtr

from pgdl_measures import opened
from pgdl_measures.measures.boundary_scaling.probes import BATCH_SIZE, task_probes
from pgdl_measures.networks.base import MOMENTS, Gradients, margins
from pgdl_measures.networks.layers import noisy_positions
from pgdl_measures.sampling import require


def complexity(
    model: Any,
    dataset: Any,
    passes: int = 25_600,
    scales: Sequence[float] | float = (0.35, 0.7, 1.4),
    mirror: bool = True,
    reach: float = 1.0,
    seed: int = 0,
) -> float:
    """The mean of u. With `reach`, the power law carries that level out to `reach` times the scales."""
    scales = [scales] if isinstance(scales, (int, float)) else scales
    curve = combine(*excess_errors(model, dataset, passes, scales, mirror, seed))
    return float(curve.mean() * (1 if reach == 1 else reach ** exponent(scales, curve)))


def combine(curves: np.ndarray, mirror_excess: float) -> np.ndarray:
    """One curve from the overlays' and the patchworks'.

    Overlays are the more natural, but they are only new enough if the mirror images in them are new to the model.
    """
    novelty = mirror_excess / max(curves[0].mean(), 1e-9)
    overlay_share = np.interp(novelty, [0.1, 0.3], [1 / 4, 3 / 4])
    return overlay_share * curves[0] + (1 - overlay_share) * curves[-1]


def exponent(scales: Sequence[float], curve: np.ndarray) -> float:
    """Alpha: the slope of log u against log eps, or 0 where there is no excess to fit."""
    fitted = curve > 0
    return float(np.polyfit(np.log(scales)[fitted], np.log(curve[fitted]), 1)[0]) if fitted.sum() > 1 else 0.0


def excess_errors(
    model: Any, dataset: Any, passes: int, scales: Sequence[float], mirror: bool, seed: int
) -> tuple[np.ndarray, float]:
    """u as [kinds of blend, scales], and the error that mirroring alone adds."""
    require(scales and min(scales) > 0, "scales must be a list of positive numbers")
    network, examples = opened(model, dataset, for_mixing=True)
    noisy, probes = noisy_positions(network.layers), task_probes(examples, passes, mirror, seed)
    at_rest = network.logits(probes.inputs_on_device)
    wrong = at_rest.argmax(axis=1) != probes.labels
    excess = np.zeros((len(probes.kinds), len(scales)))
    for kind, sources, blends in probes.blends():
        labels = probes.labels[sources]
        batches = network.gradient_statistics(blends, labels, noisy, BATCH_SIZE, MOMENTS)
        logits, spreads = map(np.concatenate, zip(*((batch.logits, spreads_in(batch)) for batch in batches)))
        del blends  # before the next round is made
        # Blending favours some classes everywhere. That says nothing of the boundary near one example.
        logits += at_rest[sources].mean(axis=0) - logits.mean(axis=0)
        distances = margins(logits, labels) / (np.float64(spreads) + 1e-30)  # a dead network has no spread
        excess[kind] += ndtr(-distances[:, None] / scales).mean(axis=0) - wrong[sources].mean()
    if not probes.any_mirrored:
        return excess / probes.rounds, 0.0
    mirrored = network.logits(probes.mirrored_on_device).argmax(axis=1)
    mirror_excess = np.mean(mirrored != probes.labels[: len(mirrored)]) - wrong[: len(mirrored)].mean()
    return excess / probes.rounds, mirror_excess


def spreads_in(batch: Gradients) -> np.ndarray:
    """A spread is the margin's standard deviation, to first order, under white noise at each linear layer's input.

    Each channel's noise is as large as that channel varies in the batch, so rescaling a layer changes nothing.
    """
    return np.sqrt(np.einsum("ec,c->e", batch.energies, batch.variances.mean(axis=0) + batch.means.var(axis=0)))
