"""What the estimate came to on each case: as a summary beside two rivals, and as a plot."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pgdl.api.estimates import RANGE_FACTOR


class Result(NamedTuple):
    group: str
    set_aside: bool
    train: float
    test: float
    estimate: float  # of the test accuracy, as are the range's ends
    low: float
    high: float


def summaries(results: Sequence[Result]) -> Iterator[str]:
    for group, set_aside in dict.fromkeys(result[:2] for result in results):
        train, test, estimate, low, high = np.array([r[2:] for r in results if r[:2] == (group, set_aside)]).T
        errors, gaps = np.abs(estimate - test), train - test
        # An accuracy on n held-out examples errs by sqrt(2 a (1 - a) / (pi n)) on average.
        held_out = (np.sqrt(2 * test * (1 - test) / np.pi).mean() / max(errors.mean(), 1e-9)) ** 2
        radii = np.maximum(np.where(test > estimate, high - estimate, estimate - low), 1e-9)
        yield (
            f"{group}{', set aside' * set_aside} ({len(test)}): mean error {100 * errors.mean():.1f}, worst "
            f"{100 * errors.max():.1f}, bias {100 * np.mean(estimate - test):+.1f}. The range holds for "
            f"{np.sum((low <= test) & (test <= high))}, and is {100 * np.mean(high - low):.1f} wide; a factor of "
            f"{RANGE_FACTOR * np.quantile(errors / radii, 0.9):.2f} would hold nine in ten. The best constant gap errs "
            f"by {100 * np.abs(gaps - np.median(gaps)).mean():.1f}, and {held_out:.0f} held-out examples do as well."
        )


def plot(results: Sequence[Result], path: Path) -> None:
    from matplotlib.figure import Figure

    groups = list(dict.fromkeys(result.group for result in results))
    figure = Figure((3.6 * len(groups), 3.9), layout="constrained")
    for group, axes in zip(groups, figure.subplots(1, len(groups), squeeze=False)[0], strict=True):
        for set_aside, label, colour in ((False, "not set aside", "0.65"), (True, "set aside", "#0072b2")):
            if chosen := [result[2:] for result in results if result[:2] == (group, set_aside)]:
                train, test, estimate, low, high = 100 * np.array(chosen).T
                bars = high - estimate, estimate - low
                axes.errorbar(train - test, train - estimate, bars, fmt="o", ms=4, lw=0.8, color=colour, label=label)
        axes.axline((0, 0), slope=1, color="black", lw=0.6)
        axes.set(title=group.capitalize(), xlabel="True gap, in points", ylabel="Estimated gap, with its range")
        axes.legend(loc="upper left", frameon=False)
    figure.savefig(path, dpi=110)
