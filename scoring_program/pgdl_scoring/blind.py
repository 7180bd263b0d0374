"""Blind measures: random functions of the hyperparameters, which know nothing of the gaps."""

import numpy as np

KINDS = ("linear", "quadratic", "smooth", "additive", "arbitrary")

_COSINES = 256


class BlindMeasures:
    """Each gives one value to all runs of a setting. Noise between them would only lower its score."""

    def __init__(self, rng: np.random.Generator, codes: np.ndarray, positions: np.ndarray) -> None:
        """Both are [models, hyperparameters]: the index of each value or bin, and its place on the scale."""
        settings, first, inverse = np.unique(positions, axis=0, return_index=True, return_inverse=True)
        x = settings[:, np.ptp(settings, axis=0) > 0]
        x = (x - x.mean(axis=0)) / x.std(axis=0)
        self._rng, self._codes, self._setting = rng, codes[first], inverse.ravel()

        frequencies = rng.standard_normal((x.shape[1], _COSINES)) * np.sqrt(2 / max(x.shape[1], 1))
        self._x, self._cosines = x, np.cos(x @ frequencies + rng.uniform(0, 2 * np.pi, _COSINES))

    def draw(self, count: int) -> np.ndarray:
        """[count, models], taking the kinds in turn. `count` is a multiple of their number."""
        each, normal = count // len(KINDS), self._rng.standard_normal
        additive = np.zeros((each, len(self._codes)))
        for column in self._codes.T:
            additive += normal((each, column.max() + 1))[:, column]
        x, (rows, columns) = self._x, np.triu_indices(self._x.shape[1])
        linear, forms = normal((each, x.shape[1])) @ x.T, np.zeros((each, x.shape[1], x.shape[1]))
        forms[:, rows, columns] = normal((each, len(rows))) * np.where(rows == columns, 1, np.sqrt(2))
        quadratic, smooth = np.einsum("dsh,sh->ds", x @ forms, x), normal((each, _COSINES)) @ self._cosines.T
        kinds = [linear, quadratic, smooth, additive, normal(additive.shape)]
        # Rounded, so that values tie where only the order of a sum parts them.
        return np.stack(kinds, axis=1).reshape(count, -1).round(10)[:, self._setting]


def luckiest(scores: np.ndarray) -> np.ndarray:
    """From scores of the kinds in turn, a sample whose every quantile is the highest among the kinds'.

    A level must hold for each kind. A mixture of them would let the luckiest through too often.
    """
    return np.sort(scores.reshape(-1, len(KINDS)), axis=0).max(axis=1)
