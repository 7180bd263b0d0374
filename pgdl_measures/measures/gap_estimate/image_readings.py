"""Reads an image model's gap in three ways: under a mild perturbation, under strong ones, and by a surrogate."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from pgdl_measures.measures.gap_estimate.image_inputs import FAINT, MIRRORED, NOISY, ImageInputs, PerturbedImages
from pgdl_measures.measures.gap_estimate.kernel_regression import at_full_size
from pgdl_measures.measures.gap_estimate.label_model import LabelModel
from pgdl_measures.networks.base import Network, margins

STRONGEST = ("subtracted", "recoloured", "relit")  # still new to a model that was trained with flips and crops

# A near miss counts as part of an error. These are in standard deviations of the margins.
_SOFTNESS = {"strong": 0.15, FAINT: 0.1, "surrogate": 0.05}
_IMITATED_SOFTNESS = 0.3
_NOVELTY = (0.1, 0.25)  # of a mere flip or shift, as a share of the mean: seen in training, and not seen
_BATCH_SIZE = 128


class Readings(NamedTuple):
    """The first three are gaps. The last two say how often a model still gives a wrong label to the altered image."""

    surrogate: float
    faint: float
    strong: float  # 0 where it is not needed
    likeness: float
    accuracy: float
    recalled_faint: float = 0.0
    recalled_strong: float = 0.0


def read(network: Network, prepared: ImageInputs) -> Readings:
    logits, labels, surrogate = network.logits(prepared.inputs).astype(float), prepared.labels, prepared.surrogate
    is_right, perturbed = logits.argmax(axis=1) == labels, prepared.perturbed
    classes = _softened(logits, _IMITATED_SOFTNESS * margins(logits, labels).std())
    whole, half = (
        is_right.mean() - share_right(surrogate.left_out(classes, by), labels, _SOFTNESS["surrogate"])
        for by in (False, True)
    )
    sources, excess, recalled = np.tile(perturbed.sources, perturbed.rounds), {}, {}
    for kind in (kind for kind in perturbed.kinds if kind != NOISY or network.has_gradients):
        own, spreads = _answers(network, perturbed, kind, labels[sources])
        if kind != FAINT:  # a strong perturbation favours some classes everywhere, which real examples do not
            own += logits[sources].mean(axis=0) - own.mean(axis=0)
        right = share_right(own, labels[sources], _SOFTNESS[FAINT if kind == FAINT else "strong"], spreads)
        excess[kind] = float(is_right[sources].mean() - right)
        if prepared.wrong_share and kind not in ("shifted", MIRRORED):
            recalled[kind] = wrong_labels_recalled(own.argmax(axis=1), sources, prepared.label_model)
    return Readings(
        at_full_size(whole, half, len(labels) / prepared.training_size),
        excess.pop(FAINT),
        strong_mean(excess) if excess else 0.0,
        surrogate.likeness(logits, network.logits(prepared.probes)),
        float(is_right.mean()),
        recalled.pop(FAINT, 0.0),
        float(np.mean(list(recalled.values()) or 0)),
    )


def wrong_labels_recalled(answers: np.ndarray, sources: np.ndarray, model: LabelModel) -> float:
    """How much more often an image with a wrong label gets that label than another class that is as unlikely for it."""
    answers, sources = answers[sources < len(model.classes)], sources[sources < len(model.classes)]
    by_chance = model.wrong_share / len(model.names)
    is_wrong = by_chance / (by_chance + (1 - model.wrong_share) * model.left_out[sources])  # for each possible label
    weights = is_wrong**8 + 1e-100  # which leaves those that surely are
    is_answer, given = answers[:, None] == model.names, (np.arange(len(sources)), model.classes[sources])
    deserved = (1 - is_wrong[given]) * is_answer[given].mean()  # by the few labels that are right after all
    recalled = np.average(is_answer[given] - deserved, weights=weights[given])
    return max(float(recalled - np.average(is_answer, weights=weights)), 0.0)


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
