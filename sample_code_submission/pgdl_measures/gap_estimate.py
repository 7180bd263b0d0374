"""The gap between training and test accuracy, as a fraction, from the training data alone.

It is the error on disguised training examples minus the training error. Each disguise has faults of its own, which some
models mind more than others. The mean over many disguises keeps what they share: that the example is new.
"""

from __future__ import annotations

from typing import Any, Mapping, NamedTuple, Sequence

import numpy as np
from scipy.special import softmax

from pgdl_measures.examples import IMAGES, as_examples
from pgdl_measures.layouts import Tokens
from pgdl_measures.opening import opened
from pgdl_measures.seam import Unsupported, margins_of, require_smooth
from pgdl_measures.stand_ins import MIRRORED, NOISY, task_stand_ins

SOFTNESS = 0.15
STRONG = ("subtracted", "recoloured", "relit")  # still new to a model that was trained with flips and crops
COST = 0.075  # as a share of the accuracy on disguised images
FEW_AND_MANY = (3000, 5000)  # training images

_BATCH_SIZE = 128
_NOVELTY = (0.1, 0.25)  # of a mere flip or shift, as a share of the mean: seen in training, and not seen


class Answers(NamedTuple):
    """A model's logits on one kind of stand-in, and on the training examples that they were made from."""

    labels: np.ndarray
    logits: np.ndarray
    training_logits: np.ndarray
    spreads: np.ndarray | None  # of each margin under noise on the input


def complexity(model: Any, dataset: Any, passes: int = 51_200, mirror: bool = True, seed: int = 0) -> float:
    found = answers(model, dataset, passes, mirror, seed)
    excess = combine({kind: excess_error(part) for kind, part in found.items()})
    if "shifted" not in found:
        return excess
    return excess - allowance(excess, _training_accuracy(found["shifted"]), len(as_examples(dataset).labels))


def allowance(excess: float, train_accuracy: float, images: int, cost: float = COST) -> float:
    """What disguises cost even on new images. With few images, what the model remembers makes up for it."""
    due = min(cost * (train_accuracy - excess), excess / 2)
    return max(due, 0) * float(np.interp(images, FEW_AND_MANY, [0, 1]))


def combine(excess: Mapping[str, float], kinds: Sequence[str] = ()) -> float:
    """The mean over `kinds`, or all. Where a mere flip or shift adds no error, the mean over the strong ones."""
    mean = float(np.mean([excess[kind] for kind in kinds or excess if kind != MIRRORED]))
    if "shifted" not in excess:
        return mean
    novelty = min(excess["shifted"], excess.get(MIRRORED, np.inf)) / max(mean, 1e-9)
    strong = float(np.mean([excess[kind] for kind in STRONG]))
    return float(np.interp(novelty, _NOVELTY, [strong, mean]))


def excess_error(found: Answers, softness: float = SOFTNESS, recentre: bool = True) -> float:
    """A near miss counts as part of an error, which steadies the value. Scaling the logits changes nothing."""
    labels, logits = found.labels, found.logits.astype(np.float64)
    if recentre:  # a disguise favours some classes everywhere, which real examples do not
        logits += found.training_logits.mean(axis=0, dtype=np.float64) - logits.mean(axis=0)
    scale = margins_of(logits, labels).std() if found.spreads is None else found.spreads[:, None]
    logits -= logits.max(axis=1, keepdims=True)
    right = softmax(logits / (softness * scale + 1e-30), axis=1)[np.arange(len(labels)), labels]
    return _training_accuracy(found) - float(right.mean())


def _training_accuracy(found: Answers) -> float:
    return float(np.mean(found.training_logits.argmax(axis=1) == found.labels))


def answers(model: Any, dataset: Any, passes: int, mirror: bool, seed: int) -> dict[str, Answers]:
    network, examples = opened(model, dataset)
    if isinstance(network.layout, Tokens):
        raise Unsupported("gap_estimate's disguises are defined for images and vectors, and the inputs are tokens")
    require_smooth(network)
    if examples.kind == IMAGES and not network.has_gradients:  # said before the disguises are made
        raise network.lacking("gradients")
    stand_ins = task_stand_ins(examples, passes, mirror, seed)
    sources = np.tile(stand_ins.sources, stand_ins.rounds)
    labels, training_logits = stand_ins.labels[sources], network.logits(stand_ins.inputs)[sources]
    found = {}
    for kind in stand_ins.kinds:
        if kind == NOISY:
            rounds = (
                network.gradients(inputs, labels[: len(inputs)], [0], _BATCH_SIZE) for inputs in stand_ins.of(kind)
            )
            logits, energies = map(np.concatenate, zip(*(batch[:2] for batches in rounds for batch in batches)))
            spreads = np.sqrt(np.float64(energies) @ stand_ins.deviations**2)
        else:
            logits, spreads = np.concatenate([network.logits(inputs) for inputs in stand_ins.of(kind)]), None
        found[kind] = Answers(labels, logits, training_logits, spreads)
    return found
