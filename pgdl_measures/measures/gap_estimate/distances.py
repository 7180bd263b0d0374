"""How unlike two examples are. Each function takes the known ones, and gives the squared distances from any to them."""

from __future__ import annotations

from typing import Any, Callable, Sequence

import numpy as np
import scipy.sparse

from pgdl_measures.data.layouts import Tokens

Distances = Callable[[np.ndarray], np.ndarray]  # [examples, known examples]

_CELLS = 8  # along each side of an image
_EDGE_ANGLES = np.arange(6, dtype=np.float32) * np.float32(np.pi / 6)
_EDGES_SHARE = 0.7  # of the distance between images. The rest is from their colours


def between_vectors(known: np.ndarray, weights: Any = 1.0, categorical: Sequence[int] = ()) -> Distances:
    """`weights` multiply the columns' squared differences. A missing entry counts as the mean."""
    flat = known.reshape(len(known), -1)
    mean, weights = _column_means(flat), np.broadcast_to(weights, flat.shape[1:])
    scales = np.sqrt(weights) * ~np.isin(np.arange(len(mean)), categorical)
    own = np.where(np.isnan(flat), 0, (flat - mean) * scales)

    def distances(points: np.ndarray) -> np.ndarray:
        rows = own if points is known else np.nan_to_num(points.reshape(len(points), -1) - mean) * scales
        found = np.einsum("ij,ij->i", rows, rows)[:, None] + np.einsum("ij,ij->i", own, own) - 2 * (rows @ own.T)
        for column in categorical:
            found += weights[column] * (points[:, column, None] != flat[:, column])
        return np.maximum(found, 0, out=found)

    return distances


def equal_weights(known: np.ndarray, categorical: Sequence[int]) -> np.ndarray:
    """Those under which every column that varies counts alike, whatever its unit."""
    known = known.reshape(len(known), -1)
    variances = np.nan_to_num(known - _column_means(known)).var(axis=0)
    for column in categorical:
        variances[column] = (1 - np.sum(np.square(np.unique(known[:, column], return_counts=True)[1] / len(known)))) / 2
    return 1 / np.where(variances > 0, variances, np.inf)


def between_texts(known: np.ndarray, tokens: Tokens) -> Distances:
    """By the cosines between their sets of tokens, of which the rare ones weigh more."""
    words = np.unique(tokens.for_model(known)[..., 0])

    def bags(points: np.ndarray) -> Any:
        ids, _, mask = np.moveaxis(tokens.for_model(points).reshape(len(points), -1, 3), -1, 0)
        places = mask.nonzero()[0], np.searchsorted(words, ids[mask > 0])
        return scipy.sparse.csr_matrix((np.ones(len(places[0])), places), (len(ids), len(words))).sign()

    rarity = scipy.sparse.diags(np.log(len(known) / np.maximum(bags(known).sum(axis=0).A1, 1)))

    def units(points: np.ndarray) -> Any:
        weighted = bags(points) @ rarity
        return scipy.sparse.diags(1 / (np.sqrt(weighted.power(2).sum(axis=1).A1) + 1e-30)) @ weighted

    own = units(known)
    return lambda points: np.maximum(2 - 2 * (units(points) @ own.T).toarray(), 0)


def among_images(images: np.ndarray) -> np.ndarray:
    """[images, images], by the edges and the colour in each cell of a grid, which tell classes better than pixels."""
    grey = np.pad(images.mean(axis=-1), [(0, 0), (1, 1), (1, 1)], "edge")
    down, across = grey[:, 2:, 1:-1] - grey[:, :-2, 1:-1], grey[:, 1:-1, 2:] - grey[:, 1:-1, :-2]
    slopes = (np.cos(angle) * across + np.sin(angle) * down for angle in _EDGE_ANGLES)
    edges = np.sqrt(np.stack([_by_cell(np.square(slope)) for slope in slopes], 1))
    edges /= edges.mean(axis=1, keepdims=True) + edges.mean(axis=(1, 2), keepdims=True) + 1e-30
    parts = (edges.reshape(len(images), -1), _EDGES_SHARE), (_by_cell(images), 1 - _EDGES_SHARE)
    features = np.hstack([part * np.sqrt(share / (part.var(axis=0).sum() + 1e-30)) for part, share in parts])
    return between_vectors(features)(features)


def _by_cell(images: np.ndarray) -> np.ndarray:
    for axis in (1, 2):
        images = np.add.reduceat(images, np.unique(np.arange(_CELLS) * images.shape[axis] // _CELLS), axis)
    return images.reshape(len(images), -1)


def _column_means(rows: np.ndarray) -> np.ndarray:
    return np.nansum(rows, axis=0, dtype=np.float64) / np.maximum((~np.isnan(rows)).sum(axis=0), 1)
