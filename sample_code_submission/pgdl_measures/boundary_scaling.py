"""How the decision boundary crowds new examples, across scales.

u(eps) is the error on blends of training examples, when noise of size eps enters every layer, minus the training
error. As with the uncertainty exponent of Grebogi et al. (1983), it grows like k * eps^alpha over a range of scales.
"""

from __future__ import annotations

from typing import Sequence

import numpy as np
import tensorflow as tf
from scipy.special import ndtr

from pgdl_measures.network import (
    OfModel,
    activations,
    batched,
    layer_sources,
    linear_layers,
    margins,
    margins_of,
    predict_logits,
)
from pgdl_measures.probes import BATCH_SIZE, task_probes
from pgdl_measures.sampling import require


def complexity(
    model: tf.keras.Model,
    dataset: tf.data.Dataset,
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
    model: tf.keras.Model, dataset: tf.data.Dataset, passes: int, scales: Sequence[float], mirror: bool, seed: int
) -> tuple[np.ndarray, float]:
    """u as [kinds of blend, scales], and the error that mirroring alone adds."""
    require(scales and min(scales) > 0, "scales must be a list of positive numbers")
    probes = task_probes(dataset, passes, mirror, seed)
    at_rest = predict_logits(model, probes.inputs_on_device).numpy()
    wrong = at_rest.argmax(axis=1) != probes.labels
    examine = batched(
        OfModel(_sensitivities, model, finish=_spreads), probes.inputs, probes.labels, batch_size=BATCH_SIZE
    )
    excess = np.zeros((len(probes.kinds), len(scales)))
    for kind, sources, blends in probes.blends():
        labels = probes.labels[sources]
        logits, spreads = (result.numpy() for result in examine(blends, labels))
        del blends  # before the next round is made
        # Blending favours some classes everywhere. That says nothing of the boundary near one example.
        logits += at_rest[sources].mean(axis=0) - logits.mean(axis=0)
        distances = margins_of(logits, labels) / (np.float64(spreads) + 1e-30)  # a dead network has no spread
        excess[kind] += ndtr(-distances[:, None] / scales).mean(axis=0) - wrong[sources].mean()
    if not probes.any_mirrored:
        return excess / probes.rounds, 0.0
    mirrored = predict_logits(model, probes.mirrored_on_device).numpy().argmax(axis=1)
    mirror_excess = np.mean(mirrored != probes.labels[: len(mirrored)]) - wrong[: len(mirrored)].mean()
    return excess / probes.rounds, mirror_excess


def logits_and_spreads(model: tf.keras.Model, inputs: tf.Tensor, labels: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """A spread is the margin's standard deviation, to first order, under white noise at each linear layer's input.

    Each channel's noise is as large as that channel varies in the batch, so rescaling a layer changes nothing.
    """
    return _spreads(_sensitivities(model, inputs, labels))


def _sensitivities(model: tf.keras.Model, inputs: tf.Tensor, labels: tf.Tensor) -> tuple[tf.Tensor, ...]:
    """The logits, and per example and noisy channel: the squared gradient's sum, the mean and the variance."""
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        values = activations(model, inputs)
        rho = margins(values[-1], labels)
    noisy = [values[position] for position in noisy_positions(model)]
    parts = []
    for value, gradient in zip(noisy, tape.gradient(rho, noisy)):
        places = list(range(1, len(value.shape) - 1))
        parts.append((tf.reduce_sum(tf.square(gradient), places), *tf.nn.moments(value, places)))
    return (values[-1], *(tf.concat(part, 1) for part in zip(*parts)))


def _spreads(sensitivities: tuple[tf.Tensor, ...]) -> tuple[tf.Tensor, tf.Tensor]:
    logits, energies, means, variances = sensitivities
    in_the_batch = tf.reduce_mean(variances, 0) + tf.math.reduce_variance(means, 0)
    return logits, tf.sqrt(tf.reduce_sum(energies * in_the_batch, 1))


def noisy_positions(model: tf.keras.Model) -> list[int]:
    """Each linear layer's input, once. The model's input stands for those that no other linear layer comes before."""
    linear, positions = set(linear_layers(model)), {0}
    learnt: set[int] = set()
    for index, sources in enumerate(layer_sources(model)):
        if index in linear:
            positions |= learnt & set(sources)
        if index in linear or learnt & set(sources):
            learnt.add(index + 1)
    return sorted(positions)
