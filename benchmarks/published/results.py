"""What the estimate came to on each case: as a summary beside two rivals, and as a plot."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np


class Result(NamedTuple):
    group: str
    train: float
    test: float
    estimate: float  # of the test accuracy, as are the range's ends. NaN if it was refused
    low: float
    high: float


def summaries(results: Sequence[Result]) -> Iterator[str]:
    for group, rows in _by_group(results).items():
        train, test, estimate, low, high = rows[~np.isnan(rows[:, 2])].T
        start = f"{group} ({len(rows)}, of which {len(rows) - len(test)} refused)"
        if not len(test):
            yield start
            continue
        errors, gaps = np.abs(estimate - test), train - test
        # An accuracy on n held-out examples errs by sqrt(2 a (1 - a) / (pi n)) on average.
        held_out = (np.sqrt(2 * test * (1 - test) / np.pi).mean() / max(errors.mean(), 1e-9)) ** 2
        yield (
            f"{start}: mean error {100 * errors.mean():.1f}, worst {100 * errors.max():.1f}, bias "
            f"{100 * np.mean(estimate - test):+.1f}. The range holds for {np.sum((low <= test) & (test <= high))}, "
            f"and is {100 * np.mean(high - low):.1f} wide. The best constant gap errs by "
            f"{100 * np.abs(gaps - np.median(gaps)).mean():.1f}, and {held_out:.0f} held-out examples do as well."
        )


def plot(results: Sequence[Result], path: Path) -> None:
    from matplotlib.figure import Figure

    groups = _by_group(results)
    columns, lines = min(len(groups), 4), -(-len(groups) // 4)
    figure = Figure((3.2 * columns, 3.2 * lines), layout="constrained")
    for place, (group, rows) in enumerate(groups.items(), 1):
        axes, (train, test, estimate, low, high) = figure.add_subplot(lines, columns, place), 100 * rows.T
        bars = high - estimate, estimate - low
        axes.errorbar(train - test, train - estimate, bars, fmt="o", ms=3, lw=0.5, color="#0072b2")
        axes.axline((0, 0), slope=1, color="black", lw=0.6)
        axes.set(title=group, xlabel="True gap, in points", ylabel="Estimated gap, with its range")
    figure.savefig(path, dpi=100)


def _by_group(results: Sequence[Result]) -> dict[str, np.ndarray]:
    groups = dict.fromkeys(result.group for result in results)
    return {group: np.array([result[1:] for result in results if result.group == group]) for group in groups}
