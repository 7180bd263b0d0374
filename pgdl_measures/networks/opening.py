"""Turns what `complexity` is given into a `Network` and a `TrainingSet`."""

from __future__ import annotations

from typing import Any, Callable, Sequence

from pgdl_measures.data.examples import TrainingSet, as_examples
from pgdl_measures.networks.base import Network


def opened(model: Any, dataset: Any) -> tuple[Network, TrainingSet]:
    """From what `complexity` is given: a Keras model and a tf.data.Dataset, or a network and examples already."""
    examples = as_examples(dataset)
    return as_network(model, lambda: examples.shape), examples


def as_network(model: Any, input_shape: Callable[[], Sequence[int]]) -> Network:
    if isinstance(model, Network):
        return model
    from pgdl_measures.networks.keras.network import KerasNetwork  # only now, since it starts TensorFlow

    return KerasNetwork(model, input_shape)
