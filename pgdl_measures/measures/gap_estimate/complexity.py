"""The gap between training and test accuracy, as a fraction, from the training data alone."""

from __future__ import annotations

from typing import Any

from pgdl_measures import opened
from pgdl_measures.data.examples import IMAGES
from pgdl_measures.data.layouts import Tokens
from pgdl_measures.measures.gap_estimate.altered_images import by_altered_images
from pgdl_measures.measures.gap_estimate.cross_validation import cross_validated
from pgdl_measures.measures.gap_estimate.mixed_examples import by_mixed_examples
from pgdl_measures.measures.gap_estimate.reading import Reading
from pgdl_measures.networks.base import require_smooth
from pgdl_measures.sampling import require


def complexity(
    model: Any,
    dataset: Any,
    passes: int = 51_200,
    mirror: bool = True,
    seed: int = 0,
    training_size: int = 0,
    refit: bool = True,
) -> float:
    return estimate(model, dataset, passes, mirror, seed, training_size, refit).gap


def estimate(
    model: Any,
    dataset: Any,
    passes: int = 51_200,
    mirror: bool = True,
    seed: int = 0,
    training_size: int = 0,
    refit: bool = True,
) -> Reading:
    """`training_size` is the number of examples that the model was trained on, if `dataset` is a part of them."""
    network, examples = opened(model, dataset)
    require(passes >= 512, "passes must be 512 or more")
    found = cross_validated(network, examples, seed) if refit and training_size in (0, len(examples.labels)) else None
    if found:
        return found
    require_smooth(network)
    if examples.kind == IMAGES and not isinstance(network.layout, Tokens):
        return by_altered_images(network, examples, passes, mirror, seed, training_size)
    return by_mixed_examples(network, examples, passes, seed, training_size)
