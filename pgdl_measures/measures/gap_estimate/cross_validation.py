"""The gap of a model that can be fitted again."""

from __future__ import annotations

import hashlib

import numpy as np

from pgdl_measures.data.examples import TrainingSet
from pgdl_measures.measures.gap_estimate.reading import Reading, around, standard_error
from pgdl_measures.measures.gap_estimate.sample import MOST_EXAMPLES, allowing_for_copies, are_copies, sample_size
from pgdl_measures.networks.base import Network

_FOLDS = 5
_UNLIKE = 0.05  # a clone whose training accuracy is so far from the model's was trained in another way


def cross_validated(network: Network, examples: TrainingSet, seed: int) -> Reading | None:
    """It stops when enough examples were held out, so a large set is fitted only once. None if no clone is like it."""
    if not network.may_be_refitted:
        return None
    rng, labels, groups = np.random.RandomState(seed), examples.labels, _groups(examples, seed)
    by_class = np.lexsort((rng.rand(groups.max() + 1), labels[np.unique(groups, return_index=True)[1]]))
    folds = (np.argsort(by_class) % _FOLDS)[groups]
    results = []  # for each example: whether it was held out, whether the model is right, and whether the clone is
    for fold in np.unique(folds):
        inside, outside = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
        asked = np.union1d(rng.permutation(outside)[:MOST_EXAMPLES], rng.permutation(inside)[: MOST_EXAMPLES // _FOLDS])
        answers = network.refitted_classes(examples, inside, asked, seed) if len(inside) else None
        if answers is None:
            return None
        own = np.concatenate([network.logits(chunk).argmax(axis=1) for chunk in examples.chunks(asked)])
        results.append([folds[asked] == fold, own == labels[asked], answers == labels[asked]])
        if np.sum(folds <= fold) >= MOST_EXAMPLES:
            break
    is_held_out, model, clone = np.hstack(results)
    error = standard_error(clone[is_held_out].mean(), min(is_held_out.sum(), groups.max() + 1))
    difference = abs(model[~is_held_out].mean() - clone[~is_held_out].mean())
    if difference > _UNLIKE + 2 * error:
        return None
    gap = model[is_held_out].mean() - clone[is_held_out].mean()
    return allowing_for_copies(around(gap, 0.01 + 2 * error + difference / 2, "cross-validation"), np.bincount(groups))


def _groups(examples: TrainingSet, seed: int) -> np.ndarray:
    """Numbers from 0. Copies share one, so that they are held out together."""
    every = np.arange(len(examples.labels))
    if not are_copies(examples.inputs(examples.sample_indices(sample_size(examples.shape), seed))):
        return every
    keys = [hashlib.blake2b(row.tobytes(), digest_size=8).digest() for chunk in examples.chunks(every) for row in chunk]
    return np.unique(keys, return_inverse=True)[1]
