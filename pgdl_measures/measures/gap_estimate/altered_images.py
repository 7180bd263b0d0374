"""The gap on images: the errors that a model makes when its training images are altered until they look new.

The fewer examples there are for each direction in which the data varies, the more a model can remember of each, and
the more they must be altered. With very few, nothing is enough, and a surrogate of the model leaves each one out.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from pgdl_measures.data.examples import TrainingSet
from pgdl_measures.measures.gap_estimate.image_inputs import DENSE, task_inputs
from pgdl_measures.measures.gap_estimate.image_readings import Readings, read
from pgdl_measures.measures.gap_estimate.reading import Reading, around
from pgdl_measures.networks.base import Network, Unsupported

FAINT_FACTOR = 0.9  # the rest is what a faint image costs on new images too

# Each pair says where one reading starts to take over from the one before, and where it has.
STRONG_FROM = (DENSE, 0.045)  # in directions per example
SURROGATE_FROM = (0.18, 0.3)
ALIKE_FROM = (0.6, 0.8)  # the surrogate's likeness to the model
_MOST_RECALLED = 0.5  # of wrong labels on strongly altered images, by a model that has only memorised them


def by_altered_images(
    network: Network, examples: TrainingSet, passes: int, mirror: bool, seed: int, training_size: int
) -> Reading:
    prepared = task_inputs(examples, passes, mirror, seed, training_size)
    count = min(len(prepared.labels), len(prepared.perturbed.sources))
    found = read(network, prepared)
    return of_readings(found, prepared.sparsity, count, prepared.wrong_share, len(prepared.label_model.names))


def of_readings(found: Readings, sparsity: float, examples: int, wrong_share: float, classes: int) -> Reading:
    """`sparsity` is the directions per training image, and `examples` is the number of those that were altered."""
    few, alike = _ramp(sparsity, SURROGATE_FROM), _ramp(found.likeness, ALIKE_FROM)
    if min(wrong_share, found.recalled_strong / max(1 - 1 / classes, 0.5), 1 - few * alike) > _MOST_RECALLED:
        raise Unsupported(
            "the labels look random, yet the model keeps them when the images are much altered. It may have memorised "
            "them under augmentation, or follow a pattern that edges and colours do not show. Use a held-out set"
        )
    # A network generalises at least as well as a kernel on pixels that imitates it.
    mild = min(FAINT_FACTOR * found.faint, max(found.surrogate, 0))
    # A wrong label that the model recalls counts as right there, and would be an error on a new image.
    mild += wrong_share * found.recalled_faint
    strong = found.strong + wrong_share * min(found.recalled_strong, found.recalled_faint)
    hard = max(_ramp(np.log(sparsity), np.log(STRONG_FROM)), found.recalled_faint)
    altered = mild + hard * (strong - mild)
    unseen = few * max(found.surrogate - altered, 0)
    gap = altered + unseen * alike
    if wrong_share:  # on such labels every model is right by chance alone
        others = found.accuracy - wrong_share / classes
        gap = np.clip(gap, others - (1 - wrong_share), others)
    disagreement = max(hard * abs(strong - mild) / 3, unseen)  # the mild reading is expected to run low here
    radius = 0.02 + 0.07 * abs(gap) + 0.2 * disagreement + 1.35 * np.sqrt((abs(gap) + 0.02) / examples)
    reading = around(gap, radius, "altered images")
    return reading._replace(most=max(reading.most, float(altered + unseen)))


def _ramp(value: float, ends: Any) -> float:
    return float(np.interp(value, ends, [0, 1]))
