"""Moves training examples by a given multiple of the nearest-neighbour distance, in ways that keep their labels."""

from __future__ import annotations

import numpy as np
import tensorflow as tf

from pgdl_measures.sampling import same_class_partners
from pgdl_measures.symmetry import in_symmetric_class
from pgdl_measures.warping import warp

_PARTNERS = 3
_CALIBRATION_EXAMPLES = 512
_BISECTIONS = 10


class Displacer:
    def __init__(self, inputs: np.ndarray, labels: np.ndarray, mirror: bool) -> None:
        """`inputs` is in a random order, so that its first rows are a sample of it."""
        are_images = inputs.ndim == 4 and min(inputs.shape[1:3]) > 1
        self.directions = ("one move", "both moves") if are_images else ("blend",)
        self._unit = neighbour_distance(inputs)
        starts, self._mirrored = inputs, np.zeros((len(labels), 1, 1, 1), bool)
        if are_images and mirror:
            self._mirrored = in_symmetric_class(inputs, labels)[:, None, None, None]
            starts = np.where(self._mirrored, inputs[:, :, ::-1], inputs)
        self._classes = np.unique(labels, return_inverse=True)[1]
        centres = np.stack([starts[self._classes == c].mean(0, np.float64) for c in range(self._classes.max() + 1)])
        self._starts, self._centres = tf.constant(starts), tf.constant(centres.astype(np.float32))
        self._class_radius = _median_norm(self._starts - tf.gather(self._centres, self._classes))
        self._strengths: dict[float, float] = {}

    def move(self, rng: np.random.RandomState, sources: np.ndarray, direction: str, scale: float) -> tf.Tensor:
        """A blend alone leaves an image's pixels in place, where the model remembers them.

        So "one move" blends an image that is mirrored already, and warps any other. "Both moves" warps, then blends.
        """
        points, classes = tf.gather(self._starts, sources), self._classes[sources]
        if direction == "blend":
            return self._blend(rng, points, classes, scale)
        warped = warp(rng, points, self._warp_strength(scale))
        if direction == "both moves":
            return self._blend(rng, warped, classes, scale)
        return tf.where(self._mirrored[sources], self._blend(rng, points, classes, scale), warped)

    def _blend(self, rng: np.random.RandomState, points: tf.Tensor, classes: np.ndarray, scale: float) -> tf.Tensor:
        """Turns each example about its class's centre, towards others of the class.

        Unlike a midpoint this keeps the class's variance. It stops where the example is one among equals.
        """
        centres = tf.gather(self._centres, classes)
        offsets = points - centres
        others = tf.add_n([tf.gather(offsets, same_class_partners(rng, classes)) for _ in range(_PARTNERS)])
        chord = scale * self._unit / self._class_radius if self._class_radius else 0
        own = max(1 - chord**2 / 2, (_PARTNERS + 1) ** -0.5)
        return centres + own * offsets + ((1 - own**2) / _PARTNERS) ** 0.5 * others

    def _warp_strength(self, scale: float) -> float:
        """The strength at which the median image moves this far, up to the strongest warp."""
        if scale not in self._strengths:
            images, low, high = self._starts[:_CALIBRATION_EXAMPLES], 0.0, 1.0
            for _ in range(_BISECTIONS):
                middle = (low + high) / 2
                moved = _median_norm(warp(np.random.RandomState(0), images, middle) - images)
                low, high = (middle, high) if moved < scale * self._unit else (low, middle)
            self._strengths[scale] = (low + high) / 2
        return self._strengths[scale]


def neighbour_distance(inputs: np.ndarray) -> float:
    """The median distance from an example to the nearest one that is not a copy of it."""
    points = inputs.reshape(len(inputs), -1).astype(np.float64)
    points -= points.mean(0)
    norms = np.einsum("ij,ij->i", points, points)
    both = norms[:_CALIBRATION_EXAMPLES, None] + norms
    squares = both - 2 * points[:_CALIBRATION_EXAMPLES] @ points.T
    nearest = np.where(squares > 1e-12 * both, squares, np.inf).min(1)
    return float(np.sqrt(np.median(nearest))) if np.isfinite(nearest).all() else 0.0


def _median_norm(rows: tf.Tensor) -> float:
    return float(np.median(tf.norm(tf.reshape(rows, [len(rows), -1]), axis=1)))
