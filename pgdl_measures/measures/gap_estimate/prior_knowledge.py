"""Signs that a model knows what the label model cannot learn from the examples, and so would be judged too harshly."""

from __future__ import annotations

import numpy as np

from pgdl_measures.data.examples import TrainingSet
from pgdl_measures.data.layouts import Tokens
from pgdl_measures.networks.base import Network, Unsupported
from pgdl_measures.sampling import per_task

_SWAPS = 128
_UNSEEN_TOKENS = (64, 2048)  # too few to tell, and enough
_CORRELATED = 3  # times as much as random numbers are


def use_of_columns(network: Network, points: np.ndarray, passes: int, seed: int) -> np.ndarray | None:
    """How often the model's class changes when a column is taken from another example.

    None for so many columns that some would predict the labels by chance, or that the passes do not reach.
    """
    if 10 * points[0].size > len(points) or _SWAPS * (points[0].size + 1) > passes:
        return None
    first, second = points[np.random.RandomState(seed).randint(len(points), size=(2, _SWAPS))]
    columns, own = np.arange(points[0].size).reshape(points.shape[1:]), network.logits(first).argmax(axis=1)
    swapped = (np.where(columns == column, second, first) for column in columns.ravel())
    return np.array([np.mean(network.logits(inputs).argmax(axis=1) != own) for inputs in swapped])


def require_no_other_texts(network: Network, examples: TrainingSet, tokens: Tokens) -> None:
    """Training leaves the embeddings of tokens that it never shows as random as they began."""
    unseen, seen = _unseen_tokens(examples, tokens.fields, tokens.padding)
    if len(unseen) < _UNSEEN_TOKENS[0]:
        return
    try:
        rows = network.embed(unseen[:: -(-len(unseen) // _UNSEEN_TOKENS[1])]).astype(float)
    except Unsupported:
        if len(unseen) <= seen:
            return
        raise Unsupported(
            "the training texts lack most of the vocabulary, so the model may be pretrained, and it does not show its "
            "embedding. Give the PyTorch or Keras model itself, or use a held-out set"
        ) from None
    rows -= rows.mean(axis=0)
    rows /= np.linalg.norm(rows, axis=0) + 1e-30
    correlations = (rows.T @ rows)[np.triu_indices(rows.shape[1], 1)]
    if len(rows) * np.sum(correlations**2) > _CORRELATED * len(correlations) + 10:
        raise Unsupported(
            "the model has learnt tokens that these texts lack, so they cannot show how good it is. If it is "
            "pretrained, use a held-out set. Otherwise give all of its training texts"
        )


@per_task
def _unseen_tokens(examples: TrainingSet, fields: tuple[str, ...], padding: int | None) -> tuple[np.ndarray, int]:
    """The ids below the highest that no example has, and the number of those that some have."""
    chunks, layout = examples.chunks(np.arange(len(examples.labels))), Tokens(fields, padding)
    seen = np.unique(np.concatenate([np.unique(layout.for_model(chunk)[..., 0]) for chunk in chunks])).astype(np.int64)
    return np.setdiff1d(np.arange(seen.max()), seen), len(seen)
