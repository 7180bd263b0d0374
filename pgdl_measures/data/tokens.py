"""Tokens as points that can be blended: their embeddings, under the attention mask.

An example is [tokens, mask * (embedding, token type, 1)], and the model gets a blend divided by its last entry.
So where both examples have a token, their embeddings are blended. Where only one has, its token stays whole.
"""

from __future__ import annotations

import copy
from typing import Iterator

import numpy as np

from pgdl_measures.data.examples import TOKENS, TrainingSet
from pgdl_measures.data.layouts import Tokens
from pgdl_measures.networks.base import Network, Unsupported, require_smooth

_TRIED = 8
_EMBEDDED_AT_ONCE = 64


def as_embeddings(network: Network, examples: TrainingSet) -> tuple[Network, TrainingSet]:
    """Inputs that are no tokens stay as they are."""
    require_smooth(network)
    if examples and (examples.categorical or examples.has_missing_cells):
        raise Unsupported("this measure mixes examples, and the table has categories, text or missing cells")
    if not isinstance(network.layout, Tokens):
        return network, examples
    tried = np.unique(np.linspace(0, len(examples.labels) - 1, _TRIED).astype(int))
    tokens, on_embeddings, embedded = examples.inputs(tried), copy.copy(network), _Embedded(network, examples)
    on_embeddings.layout = _Blends(network, network.layout, tokens)
    expected, found = network.logits(tokens), on_embeddings.logits(embedded.inputs(tried))
    if not np.allclose(found, expected, rtol=0, atol=1e-3 * np.abs(expected).max()):
        raise Unsupported(
            "this measure blends the tokens' embeddings, and the model reads its token ids in more than one embedding"
        )
    return on_embeddings, embedded


def _unweighted(inputs: np.ndarray) -> np.ndarray:
    return inputs / np.where(inputs[..., -1:] > 0, inputs[..., -1:], 1)


class _Embedded(TrainingSet):
    kind = TOKENS

    def __init__(self, network: Network, tokens: TrainingSet) -> None:
        self._network, self._tokens, self.labels = network, tokens, tokens.labels
        self.is_of_a_task = tokens.is_of_a_task
        self.work = {}  # nothing is shared, since each model has its own embeddings
        self.shape = next(self.chunks(np.arange(1))).shape[1:]

    def chunks(self, indices: np.ndarray) -> Iterator[np.ndarray]:
        for chunk in self._tokens.chunks(indices):
            for start in range(0, len(chunk), _EMBEDDED_AT_ONCE):
                tokens = self._network.layout.for_model(chunk[start : start + _EMBEDDED_AT_ONCE])
                embeddings = self._network.embed(tokens[..., 0].astype(np.int64))
                yield np.concatenate([embeddings, tokens[..., 1:]], -1) * tokens[..., 2:]

    def points(self, inputs: np.ndarray) -> np.ndarray:
        return _unweighted(inputs)[..., :-2]

    def ones(self) -> np.ndarray:
        ones = super().ones()
        ones[..., -2] = 0  # the type that every model has
        return ones


class _Blends(Tokens):
    """The model still gets ids, from which it may tell padding, and a text's start and end. Those of one text serve."""

    def __init__(self, network: Network, layout: Tokens, some_examples: np.ndarray) -> None:
        super().__init__(layout.fields, layout.padding)
        ids, _, mask = np.moveaxis(layout.for_model(some_examples).reshape(len(some_examples), -1, 3), -1, 0)
        text = max((own[is_real > 0] for own, is_real in zip(ids, mask)), key=len)
        padding = np.append(ids[mask == 0], layout.padding or 0)[0]
        self._ids = np.array([padding, np.resize(text, 2)[1], text[0], text[-1]], np.int64)
        self._padding = network.embed(self._ids[None, :1])[0, 0]

    def for_model(self, batch: np.ndarray) -> np.ndarray:
        whole, mask = _unweighted(batch), batch[..., -1:] > 0
        counts = mask.reshape(len(mask), -1).cumsum(axis=1)
        roles = np.select([counts == counts[:, -1:], counts == 1], [3, 2], 1).reshape(mask.shape) * mask
        parts = self._ids[roles], whole[..., -2:-1].round(), mask, np.where(mask, whole[..., :-2], self._padding)
        return np.concatenate(parts, -1).astype(np.float32)
