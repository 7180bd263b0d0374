"""Lays out the plot of a measure against the gaps. The report's template draws it, so that names stay text."""

from dataclasses import dataclass

import numpy as np
from matplotlib.ticker import MaxNLocator

from .accuracy import clt_radius
from .reference import Reference

# The drawing area inside the template's 320 x 230 view box.
LEFT, RIGHT, TOP, BOTTOM = 48, 304, 8, 190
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


def lay_out(reference: Reference, values: np.ndarray) -> Scatter:
    gaps = reference.gaps
    radii = clt_radius(reference.test_accuracy, reference.test_size) if reference.test_size else np.zeros(len(gaps))
    logarithmic = is_logarithmic(values)
    shown = np.log10(values) if logarithmic else values
    x_axis, y_axis = _Axis(shown, LEFT, RIGHT), _Axis(np.concatenate([gaps - radii, gaps + radii]), BOTTOM, TOP)
    xs, ys, tops = x_axis.place(shown), y_axis.place(gaps), y_axis.place(gaps + radii)
    points = [
        Point(
            xs[i],
            ys[i],
            round(ys[i] - tops[i], 1),
            reference.codes[i].tolist(),
            f"{model}: {values[i]:.5g}, gap {100 * gaps[i]:.2f}" + (", underfitted" if underfitted else ""),
            underfitted,
        )
        for i, (model, underfitted) in enumerate(zip(reference.models, reference.underfitted.tolist(), strict=True))
    ]
    return Scatter(points, x_axis.ticks(logarithmic), y_axis.ticks(), logarithmic)
