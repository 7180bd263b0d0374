"""New examples, mixed from those for training, and what the label model makes of them."""

from __future__ import annotations

import functools

import numpy as np

from pgdl_measures.data.layouts import Tokens
from pgdl_measures.measures.gap_estimate.distances import Distances
from pgdl_measures.measures.gap_estimate.kernel_regression import at_full_size, halves
from pgdl_measures.measures.gap_estimate.label_model import RIDGE, LabelModel
from pgdl_measures.measures.gap_estimate.sample import Sample
from pgdl_measures.sampling import same_class_partners

_NEIGHBOURS = 10
_RIDGES = (0.01, RIDGE, 3.0)


class Mixed:
    """`accuracy` is the label model's with the whole training set, of which `gain` is from beyond the sample."""

    def __init__(self, sample: Sample, measure: Distances, tokens: Tokens | None, count: int, seed: int) -> None:
        points, labels, rng = sample.points, sample.labels, np.random.RandomState(seed)
        among = measure(points)
        model = min((LabelModel(among, labels, ridge) for ridge in _RIDGES), key=lambda own: own.loss)
        self._names, self._wrong_share, self.gain = model.names, model.wrong_share, 0.0
        if len(labels) < sample.training_size:
            parts = [LabelModel(among[half, half], labels[half], model.ridge).accuracy for half in halves(len(labels))]
            error = at_full_size(1 - model.accuracy, 1 - np.mean(parts), len(labels) / sample.training_size)
            self.gain = 1 - model.accuracy - error
        self.accuracy = model.accuracy + self.gain
        starts = np.arange(count) % len(labels)
        if tokens:
            partners = np.concatenate([same_class_partners(rng, labels) for _ in range(0, count, len(labels))])
            self.inputs = _mixed_words(rng, points[starts], points[partners[:count]], tokens)
        else:
            nearest = np.argsort(among, axis=1)[:, 1 : _NEIGHBOURS + 1]
            self.inputs = _mixed_entries(rng, points, nearest[starts])
        self._probabilities = model.at(measure(self.inputs))
        # Mixed examples may be easier or harder to tell apart than real ones.
        real, own = (found.max(axis=1).mean() - 1 / len(self._names) for found in (model.left_out, self._probabilities))
        self._scale = (1 - self._wrong_share) * (real + 1e-9) / (own + 1e-9)

    def regret(self, answers: np.ndarray) -> float:
        """How much accuracy these classes lose beside the label model's own.

        The label model errs too, so an answer is itself evidence, and the stronger the more classes there are.
        """
        is_answer = answers[:, None] == self._names
        odds = self._probabilities * np.where(is_answer, np.sqrt(len(self._names)), 1)
        lost = odds[np.arange(len(odds)), self._probabilities.argmax(axis=1)] - (odds * is_answer).sum(axis=1)
        return float(self._scale * np.mean(lost / odds.sum(axis=1)))

    def disagreement(self, answers: np.ndarray) -> float:
        """How often these classes are not the label model's, where the label is not wrong anyway."""
        return float((1 - self._wrong_share) * np.mean(answers != self._names[self._probabilities.argmax(axis=1)]))


def _mixed_entries(rng: np.random.RandomState, points: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    """Each entry comes from one of a row of `neighbours`, so that categories and missing cells stay what they are."""
    flat = points.reshape(len(points), -1)
    rows = [flat[rng.choice(own, flat.shape[1]), np.arange(flat.shape[1])] for own in neighbours]
    return np.reshape(rows, (-1, *points.shape[1:]))


def _mixed_words(rng: np.random.RandomState, first: np.ndarray, second: np.ndarray, tokens: Tokens) -> np.ndarray:
    """Each word comes from one of two texts. Padding stays, as does a token that all texts have."""
    ids, _, mask = np.moveaxis(np.stack([tokens.for_model(own) for own in (first, second)]), -1, 0)
    are_words = np.all((mask > 0) & ~np.isin(ids, functools.reduce(np.intersect1d, ids[0])), axis=0)
    is_taken = are_words & rng.randint(2, size=are_words.shape, dtype=bool)
    return np.where(is_taken[..., None] if tokens.fields else is_taken, second, first)
