"""Asks the training images themselves whether a mirror flip keeps their label."""

from __future__ import annotations

import numpy as np

_LEAST_EXAMPLES = 16  # fewer could not show an asymmetry
_MOST_EXAMPLES = 300  # more would show one too slight to matter
_THRESHOLD = 4  # in standard deviations


def in_symmetric_class(images: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Per image, whether its class looks the same either way round: cats do, shoes that all face left do not."""
    symmetric = np.zeros(len(labels), bool)
    for label in np.unique(labels):
        members = images[labels == label][:_MOST_EXAMPLES]
        symmetric[labels == label] = len(members) >= _LEAST_EXAMPLES and asymmetry(members) < _THRESHOLD
    return symmetric


def asymmetry(images: np.ndarray) -> float:
    """How far the images agree on what a flip changes. Under symmetry it has mean 0 and standard deviation 1 or so."""
    scores = []
    for own, mirrored in zip(_views(images), _views(images[:, :, ::-1])):
        changes = (own - mirrored).reshape(len(images), -1).astype(np.float64)
        changes /= np.maximum(np.linalg.norm(changes, axis=1, keepdims=True), 1e-30)
        agreement = (changes @ changes.T)[np.triu_indices(len(images), 1)]
        scores.append(agreement.sum() / max(np.linalg.norm(agreement), 1e-30))
    return float(max(scores))


def _views(images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The pixels, and the diagonal edges, which show a shape whether it is dark on light or light on dark."""
    diagonals = [images[:, 1:, 1:] - images[:, :-1, :-1], images[:, 1:, :-1] - images[:, :-1, 1:]]
    return images, np.abs(diagonals).sum(-1).transpose(1, 2, 3, 0)
