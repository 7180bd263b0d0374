"""What the estimate came to on each case: as a summary beside two rivals, and as a plot."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np


class Result(NamedTuple):
    group: str
    set_aside: bool
    train: float
    test: float
    estimate: float  # of the test accuracy, as are the range's ends. NaN if it was refused
    low: float
    high: float


def summaries(results: Sequence[Result]) -> Iterator[str]:
    for group, set_aside in dict.fromkeys(result[:2] for result in results):
        rows = np.array([result[2:] for result in results if result[:2] == (group, set_aside)])
        train, test, estimate, low, high = rows[~np.isnan(rows[:, 2])].T
        start = f"{group}{', set aside' * set_aside} ({len(rows)}, of which {len(rows) - len(test)} refused)"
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

    groups = list(dict.fromkeys(result.group for result in results))
    columns, rows = min(len(groups), 4), -(-len(groups) // 4)
    figure = Figure((3.6 * columns, 3.9 * rows), layout="constrained")
    for place, group in enumerate(groups, 1):
        axes = figure.add_subplot(rows, columns, place)
        for set_aside, label, colour in ((False, "not set aside", "0.65"), (True, "set aside", "#0072b2")):
            if chosen := [result[2:] for result in results if result[:2] == (group, set_aside)]:
                train, test, estimate, low, high = 100 * np.array(chosen).T
                bars = high - estimate, estimate - low
                axes.errorbar(train - test, train - estimate, bars, fmt="o", ms=3, lw=0.5, color=colour, label=label)
        axes.axline((0, 0), slope=1, color="black", lw=0.6)
        axes.set(
            title=group[0].upper() + group[1:], xlabel="True gap, in points", ylabel="Estimated gap, with its range"
        )
        axes.legend(loc="upper left", frameon=False)
    figure.savefig(path, dpi=110)
