"""Reads a model's gap in three ways: under a mild perturbation, under strong ones, and by a surrogate."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from pgdl_measures.measures.gap_estimate.inputs import FAINT, MIRRORED, NOISY, EstimateInputs, PerturbedImages
from pgdl_measures.networks.base import Network, margins

STRONGEST = ("subtracted", "recoloured", "relit")  # still new to a model that was trained with flips and crops

# A near miss counts as part of an error. These are in standard deviations of the margins.
_SOFTNESS = {"strong": 0.15, FAINT: 0.1, "surrogate": 0.05}
_IMITATED_SOFTNESS = 0.3
_NOVELTY = (0.1, 0.25)  # of a mere flip or shift, as a share of the mean: seen in training, and not seen
_BATCH_SIZE = 128


class Readings(NamedTuple):
    """All are gaps but `likeness`. The last two are 0 where they are not needed."""

    surrogate: float
    surrogate_of_logits: float  # which tell it more than the classes do, so it runs low
    likeness: float
    faint: float = 0.0
    strong: float = 0.0


def read(network: Network, prepared: EstimateInputs) -> Readings:
    logits, labels, surrogate = network.logits(prepared.inputs).astype(float), prepared.labels, prepared.surrogate
    accuracy = np.mean(logits.argmax(axis=1) == labels)

    def surrogate_gap(targets: np.ndarray) -> float:
        whole, half = (
            accuracy - share_right(surrogate.left_out(targets, by), labels, _SOFTNESS["surrogate"])
            for by in (False, True)
        )
        return at_full_size(whole, half, len(labels) / prepared.training_size)

    classes = _softened(logits, _IMITATED_SOFTNESS * margins(logits, labels).std())
    found = Readings(
        surrogate_gap(classes),
        surrogate_gap(logits - logits.mean(axis=1, keepdims=True)),
        surrogate.likeness(logits, network.logits(prepared.probes)),
    )
    if prepared.perturbed is None:
        return found
    excess = excess_errors(network, prepared.perturbed, logits, labels)
    return found._replace(faint=excess.pop(FAINT), strong=strong_mean(excess) if excess else 0.0)


def at_full_size(whole: float, half: float, share: float) -> float:
    """From the gaps with a share of the examples and with half as many: a learning curve a + b / sqrt(examples)."""
    gain = max(half - whole, 0) * (1 - np.sqrt(min(share, 1))) / (np.sqrt(2) - 1)
    return float(whole - min(gain, max(whole / 2, 0)))


def excess_errors(
    network: Network, perturbed: PerturbedImages, logits: np.ndarray, labels: np.ndarray
) -> dict[str, float]:
    """By kind: the error on the perturbed images, minus that on the images that they were made from."""
    sources, found = np.tile(perturbed.sources, perturbed.rounds), {}
    logits, labels = logits[sources], labels[sources]
    for kind in (kind for kind in perturbed.kinds if kind != NOISY or network.has_gradients):
        own, spreads = _answers(network, perturbed, kind, labels)
        if kind != FAINT:  # a strong perturbation favours some classes everywhere, which real examples do not
            own += logits.mean(axis=0) - own.mean(axis=0)
        right = share_right(own, labels, _SOFTNESS[FAINT if kind == FAINT else "strong"], spreads)
        found[kind] = float(np.mean(logits.argmax(axis=1) == labels) - right)
    return found


def _answers(
    network: Network, perturbed: PerturbedImages, kind: str, labels: np.ndarray
) -> tuple[np.ndarray, np.ndarray | None]:
    """The logits. For the noisy kind, also how far noise as large as each channel varies would move each margin."""
    if kind != NOISY:
        return np.concatenate([network.logits(images) for images in perturbed.of(kind)]).astype(float), None
    rounds = (
        network.gradient_statistics(images, labels[: len(images)], [0], _BATCH_SIZE) for images in perturbed.of(kind)
    )
    logits, energies = map(np.concatenate, zip(*(batch[:2] for batches in rounds for batch in batches)))
    return logits.astype(float), np.sqrt(np.float64(energies) @ perturbed.deviations**2)


def strong_mean(excess: dict[str, float]) -> float:
    """A mere flip or shift is only a test: if it adds no error, training had it too, and only the strongest count."""
    mean = float(np.mean([error for kind, error in excess.items() if kind not in ("shifted", MIRRORED)]))
    novelty = min(excess["shifted"], excess.get(MIRRORED, np.inf)) / max(mean, 1e-9)
    return float(np.interp(novelty, _NOVELTY, [float(np.mean([excess[kind] for kind in STRONGEST])), mean]))


def share_right(logits: np.ndarray, labels: np.ndarray, softness: float, spreads: np.ndarray | None = None) -> float:
    """The accuracy, made steady by counting near misses in part. Scaling the logits changes nothing."""
    logits = logits.astype(float)
    scale = margins(logits, labels).std() if spreads is None else spreads[:, None]
    return float(_softened(logits, softness * scale)[np.arange(len(labels)), labels].mean())


def _softened(logits: np.ndarray, temperature: np.ndarray) -> np.ndarray:
    return softmax((logits - logits.max(axis=1, keepdims=True)) / (temperature + 1e-30), axis=1)
