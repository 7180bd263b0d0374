"""The pictures that `pgdl stats` and `pgdl inspect` draw."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

from pgdl.papers.textbook import RootLaw, luck_bound
from pgdl_ingestion.files import InputError, replacing

_TITLE, _DEFAULTS = "Drawn by pgdl", ("inspect.png", "stats.png")


def save(figure: Figure, path: Path) -> None:
    kind = path.suffix.lstrip(".").lower()
    if kind not in ("png", "svg", "pdf"):
        raise InputError(f"{path}: give a name that ends in .png, .svg or .pdf.")
    # Release 0.3 gave its pictures no title, so those are known by their default names.
    content, mark = (
        path.read_bytes() if path.exists() else b"",
        b"Matplotlib" if path.name in _DEFAULTS else _TITLE.encode(),
    )
    if content and mark not in content:
        raise InputError(f"{path}: pgdl did not write this file. Move it away, or give another name with -o.")
    with replacing(path) as temporary:
        figure.savefig(temporary, format=kind, dpi=120, metadata={"Title": _TITLE})


def simulations(law: RootLaw, best: np.ndarray, test_size: int) -> Figure:
    figure = Figure((10, 4), layout="constrained")
    left, right = figure.subplots(1, 2)
    for (name, curve), style in zip(law.curves.items(), ("o", "-", "--"), strict=True):
        left.loglog(law.sizes, curve, style, label=f"{name} (slope {law.slope(name):.2f})")
    left.set(title="The square-root law", xlabel="test examples", ylabel="standard deviation; 95% radius (Hoeffding)")
    tries = np.arange(1, best.shape[1] + 1)
    right.semilogx(tries, best[0], color="0.7", label="one run")
    right.semilogx(tries, best.mean(axis=0), label=f"mean of {len(best)} runs")
    right.semilogx(tries, 0.5 + luck_bound(tries, test_size), "--", label="0.5 + sqrt(ln k / 2n)")
    right.set(title=f"The best of k coin flips, on {test_size:,} examples", xlabel="k", ylabel="best test accuracy")
    left.legend()
    right.legend()
    return figure


def pair_count_fits(title: str, radii: np.ndarray, sets: Mapping[str, tuple[np.ndarray, float]]) -> Figure:
    """`radii` is [batches, radii]. Each set has counts of that shape, and its D2."""
    figure = Figure((10, 4.2), layout="constrained")
    figure.suptitle(title, parse_math=False)
    for axes, (name, (counts, dimension)) in zip(figure.subplots(1, 2, sharey=True), sets.items(), strict=True):
        axes.set(title=name, xlabel="radius r", ylabel="pairs with different labels, C(r)")
        if not (used := counts > 0).any():
            axes.text(0.5, 0.5, "no pair differs in label", ha="center", transform=axes.transAxes)
            continue
        axes.loglog(radii.T, np.where(used, counts, np.nan).T, ".-", color="tab:blue", alpha=0.12)
        centre_r, centre_c = np.exp(np.log(radii[used]).mean()), np.exp(np.log(counts[used]).mean())
        ends = np.array([radii.min(), radii.max()])
        axes.loglog(
            ends, centre_c * (ends / centre_r) ** dimension, color="tab:red", label=f"mean fit: D2 = {dimension:.3f}"
        )
        ticks = np.geomspace(ends[0], ends[1], 5)
        axes.set_xticks(ticks, [f"{tick:.3g}" for tick in ticks])
        axes.xaxis.set_minor_formatter(NullFormatter())
        axes.legend(title="one blue line per batch", loc="lower right")
    return figure
