"""Turns what `complexity` is given into a `Network` and a `TrainingSet`."""

from __future__ import annotations

import importlib.util
from typing import Any

from pgdl_measures.data.examples import TrainingSet, as_examples, is_of_a_task, require
from pgdl_measures.data.tokens import as_embeddings
from pgdl_measures.networks.base import Network


def opened(model: Any, dataset: Any, for_mixing: bool = False) -> tuple[Network, TrainingSet]:
    """The model and its training data behind one interface, whatever their framework and form.

    A measure that mixes or moves inputs gives `for_mixing`. Tokens then come as their embeddings.
    """
    pair = _open(model, dataset)
    return as_embeddings(*pair) if for_mixing else pair


def _open(model: Any, dataset: Any) -> tuple[Network, Any]:
    if isinstance(model, Network):
        return model, None if dataset is None else as_examples(dataset)
    if hasattr(type(model), "trainable_weights") and is_of_a_task(dataset):
        from pgdl_measures.networks.keras.network import KerasNetwork  # only now, since it starts TensorFlow

        examples = as_examples(dataset)
        return KerasNetwork(model, lambda: examples.shape), examples
    # A zip for TensorFlow goes without the readers of other data, since it must run on Python 3.7.
    has_readers = importlib.util.find_spec("pgdl_measures.networks.validation")
    require(has_readers, "this copy of pgdl_measures opens only a Keras model with a task's dataset, unbatched")
    from pgdl_measures.networks.validation import open_both, open_weights

    return (open_weights(model, None), None) if dataset is None else open_both(model, dataset)[:2]
