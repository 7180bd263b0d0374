"""The gap between training and test accuracy, as a fraction, from the training data alone.

The fewer examples there are for each direction in which the data varies, the more a model can remember of each, and
the more they must be perturbed to look new. With very few, no perturbation is enough, and a kernel surrogate of the
model leaves each one out. The surrogate also serves all inputs that are not images.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from pgdl_measures import opened
from pgdl_measures.data.layouts import Tokens
from pgdl_measures.measures.gap_estimate.inputs import DENSE, task_inputs
from pgdl_measures.measures.gap_estimate.readings import Readings, read
from pgdl_measures.networks.base import require_smooth

FAINT_FACTOR = 0.9  # the rest is what a faint image costs on new images too

# Each pair says where one reading starts to take over from the one before, and where it has.
STRONG_FROM = (DENSE, 0.045)  # in directions per example
SURROGATE_FROM = (0.18, 0.3)
ALIKE_FROM = (0.6, 0.8)  # the surrogate's likeness to the model
ALIKE_ON_TOKENS = (0.8, 0.88)  # even a pretrained transformer goes mostly by the words, and reaches 0.8


class Estimate(NamedTuple):
    gap: float
    uncertainty: float  # the range is a multiple of this
    open_end: float  # a further gap that cannot be ruled out, since the surrogate is unlike the model; else `gap`


def complexity(
    model: Any, dataset: Any, passes: int = 51_200, mirror: bool = True, seed: int = 0, training_size: int = 0
) -> float:
    return estimate(model, dataset, passes, mirror, seed, training_size).gap


def estimate(
    model: Any, dataset: Any, passes: int = 51_200, mirror: bool = True, seed: int = 0, training_size: int = 0
) -> Estimate:
    """`training_size` is the number of examples that the model was trained on, if `dataset` is a part of them."""
    network, examples = opened(model, dataset)
    require_smooth(network)
    tokens = (network.layout.fields, network.layout.padding) if isinstance(network.layout, Tokens) else ()
    prepared = task_inputs(examples, passes, mirror, seed, training_size, tokens)
    readings, count = read(network, prepared), len(prepared.labels)
    if prepared.perturbed is None:
        return of_other_inputs(readings, count, ALIKE_ON_TOKENS if tokens else ALIKE_FROM)
    return of_images(readings, prepared.sparsity, min(count, len(prepared.perturbed.sources)))


def of_images(found: Readings, sparsity: float, examples: int) -> Estimate:
    """`sparsity` is the directions per training image, and `examples` is the number of those that were perturbed."""
    # A network generalises at least as well as a kernel on pixels that imitates it.
    mild = min(FAINT_FACTOR * found.faint, max(found.surrogate, 0))
    hard, few = _ramp(np.log(sparsity), np.log(STRONG_FROM)), _ramp(sparsity, SURROGATE_FROM)
    perturbed = mild + hard * (found.strong - mild)
    unseen = few * max(found.surrogate - perturbed, 0)  # since the model remembers what a perturbation is made of
    gap = perturbed + unseen * _ramp(found.likeness, ALIKE_FROM)
    disagreement = max(hard * abs(found.strong - mild) / 3, unseen)  # the mild reading is expected to run low here
    return Estimate(gap, _uncertainty(gap, disagreement, examples), perturbed + unseen)


def of_other_inputs(found: Readings, examples: int, alike_from: Any = ALIKE_FROM) -> Estimate:
    """A model that is unlike its surrogate may know more than the examples could teach, and have next to no gap."""
    uncertainty = _uncertainty(found.surrogate, abs(found.surrogate - found.surrogate_of_logits), examples)
    return Estimate(found.surrogate, uncertainty, found.surrogate * _ramp(found.likeness, alike_from))


def _uncertainty(gap: float, disagreement: float, examples: int) -> float:
    """A floor, a share of the gap, a share of the readings' disagreement, and the sample's standard error."""
    return float(0.015 + 0.05 * abs(gap) + 0.15 * disagreement + np.sqrt((abs(gap) + 0.02) / examples))


def _ramp(value: float, ends: Any) -> float:
    return float(np.interp(value, ends, [0, 1]))
