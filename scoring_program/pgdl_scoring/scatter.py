"""Lays out the plot of a measure against the gaps. The report's template draws it, so that names stay text."""

from dataclasses import dataclass

import numpy as np
from matplotlib.ticker import MaxNLocator

from .accuracy import normal_quantile
from .reference import Reference

# The drawing area inside the template's 320 x 230 view box.
LEFT, RIGHT, TOP, BOTTOM = 48, 304, 8, 190
MOST_DOTS = 1000
_LOG_SPAN = 100


@dataclass(frozen=True)
class Point:
    x: float
    y: float
    error: float
    codes: list[int]
    title: str
    underfitted: bool = False


@dataclass(frozen=True)
class Scatter:
    points: list[Point]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    logarithmic: bool


class _Axis:
    def __init__(self, values: np.ndarray, start: float, end: float) -> None:
        low, high = values.min(), values.max()
        margin = (high / 20 - low / 20) or abs(low) / 20 or 1
        self._span, self._pixels = (low - margin, high + margin), (start, end)

    def place(self, values: np.ndarray) -> np.ndarray:
        return np.interp(values, self._span, self._pixels).round(1)

    def ticks(self, logarithmic: bool = False) -> list[tuple[float, str]]:
        low, high = self._span
        values = np.array([x for x in MaxNLocator(4, integer=logarithmic).tick_values(low, high) if low <= x <= high])
        labels = [f"1e{x:.0f}" if logarithmic else f"{x + 0:.5g}" for x in values]
        return list(zip(self.place(values).tolist(), labels, strict=True))


def is_logarithmic(values: np.ndarray) -> bool:
    return bool(values.min() > 0 and values.max() / _LOG_SPAN > values.min())


def shown_models(reference: Reference, most: int = MOST_DOTS) -> np.ndarray:
    """All, or the same random sample for every measure."""
    return np.sort(np.random.default_rng(0).permutation(len(reference.models))[:most])


def gap_radii(reference: Reference) -> np.ndarray:
    """Of the 95% intervals, or 0 where those are not known."""
    errors = reference.gap_errors
    return np.zeros(len(reference.models)) if errors is None else normal_quantile() * errors


def lay_out(reference: Reference, values: np.ndarray, most: int = MOST_DOTS) -> Scatter:
    chosen = shown_models(reference, most)
    gaps, radii, values, underfitted = (
        own[chosen] for own in (reference.gaps, gap_radii(reference), values, reference.underfitted)
    )
    logarithmic = is_logarithmic(values)
    shown = np.log10(values) if logarithmic else values
    x_axis, y_axis = _Axis(shown, LEFT, RIGHT), _Axis(np.concatenate([gaps - radii, gaps + radii]), BOTTOM, TOP)
    xs, ys, tops = x_axis.place(shown), y_axis.place(gaps), y_axis.place(gaps + radii)
    points = [
        Point(
            xs[i],
            ys[i],
            round(ys[i] - tops[i], 1),
            reference.codes[model].tolist(),
            f"{reference.models[model]}: {values[i]:.5g}, gap {100 * gaps[i]:.2f}"
            + ", underfitted" * bool(underfitted[i]),
            bool(underfitted[i]),
        )
        for i, model in enumerate(chosen)
    ]
    return Scatter(points, x_axis.ticks(logarithmic), y_axis.ticks(), logarithmic)
