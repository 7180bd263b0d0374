"""A comparison's figures, as wide as a paper's column. They use no colour, so they read the same in grey."""

import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pgdl.evaluation.contenders import folder_name
from pgdl_scoring.accuracy import clt_radius
from pgdl_scoring.assessment import Assessment, TaskComparison
from pgdl_scoring.diagnosis import rank_correlations
from pgdl_scoring.reference import KENDALL, Reference
from pgdl_scoring.scatter import is_logarithmic

KINDS = ("scores", "gap", "hyperparameters", "correlations")
STYLE: Any = {"font.size": 7, "text.parse_math": False, "text.usetex": False, "pdf.fonttype": 42, "axes.linewidth": 0.5}

_COLUMN_INCHES = 3.3
_ROW_INCHES = 0.17
_MOST_CORRELATED = 16  # more would not be legible in a column
_MARKERS = "os^Dv<>p"


def draw_figures(comparisons: Sequence[TaskComparison]) -> Iterator[tuple[str, Figure]]:
    """Each under a distinct name that can be a file's."""
    taken: set[str] = set()
    for comparison in comparisons:
        rows = sorted((row for row in comparison.rows if not row.exceeded), key=lambda row: -row.score)
        for name, figure in _of_task(comparison.reference, rows) if rows else ():
            name = folder_name(name).replace(".", "_")
            while name.lower() in taken:
                name += "_"
            taken.add(name.lower())
            yield name, figure


def _of_task(reference: Reference, rows: Sequence[Assessment]) -> Iterator[tuple[str, Figure]]:
    yield f"scores-{reference.task}", _scores(reference, rows)
    for row in rows:
        yield f"gap-{reference.task}-{row.submission}", _against_the_gap(reference, row)
    if names := [part.hyperparameter for part in rows[0].breakdown]:
        taus = np.array([[part.granulated_kendall for part in row.breakdown] for row in rows])
        yield (
            f"hyperparameters-{reference.task}",
            _matrix(taus, [row.submission for row in rows], names, "Kendall's tau along one hyperparameter"),
        )
    if len(rows) > 1:
        names = [f"{row.submission} ({number})" for number, row in enumerate(rows[:_MOST_CORRELATED], 1)]
        numbers = [str(number + 1) for number in range(len(names))]
        yield (
            f"correlations-{reference.task}",
            _matrix(rank_correlations(rows[:_MOST_CORRELATED]), names, numbers, "Spearman's correlation"),
        )


def _new(height: float) -> tuple[Figure, Axes]:
    figure = Figure((_COLUMN_INCHES, height), layout="constrained")
    return figure, figure.subplots()


def _short(name: str, width: int = 24) -> str:
    """Variants differ at the end of their names."""
    return name if len(name) <= width else f"{name[: width // 3]}\u2026{name[-2 * width // 3 :]}"


@matplotlib.rc_context(STYLE)
def _scores(reference: Reference, rows: Sequence[Assessment]) -> Figure:
    figure, axes = _new(0.9 + _ROW_INCHES * len(rows))
    places = np.arange(len(rows))
    for offset, key, shade, label in (
        (-0.2, "corrected_chance_level", "0.6", "chance level"),
        (0.2, "corrected_grid_level", "0.85", "grid level"),
    ):
        axes.barh(places + offset, [100 * getattr(row, key) for row in rows], 0.4, color=shade, label=label)
    for place, row in enumerate(rows):
        if row.score_low is not None and row.score_high is not None:
            axes.hlines(place, 100 * row.score_low, 100 * row.score_high, "black", linewidth=0.8)
    for backwards in {row.backwards for row in rows}:
        chosen = [place for place, row in enumerate(rows) if row.backwards == backwards]
        style = {"markerfacecolor": "white", "label": "backwards"} if backwards else {}
        axes.plot([100 * rows[place].score for place in chosen], chosen, "ko", markersize=3.5, **style)  # type: ignore[arg-type]
    if rows[0].noise_ceiling is not None:
        axes.axvline(100 * rows[0].noise_ceiling, color="black", linestyle=":", linewidth=0.8, label="ceiling")
    axes.set_yticks(places, [_short(row.submission) for row in rows])
    statistic = (
        "Kendall's tau" if reference.statistic == KENDALL else "unofficial score" if reference.caveat else "score"
    )
    axes.set(ylim=(len(rows) - 0.5, -0.5), xlabel=f"{statistic} x 100 on {_short(reference.task)}")
    figure.legend(
        loc="outside upper center", ncols=4, frameon=False, handlelength=1, columnspacing=0.8, handletextpad=0.4
    )
    return figure


@matplotlib.rc_context(STYLE)
def _against_the_gap(reference: Reference, row: Assessment) -> Figure:
    """Marked by the hyperparameter along which the measure does worst."""
    assert row.values is not None
    figure, axes = _new(2.5)
    logarithmic, gaps = is_logarithmic(row.values), 100 * reference.gaps
    values = np.log10(row.values) if logarithmic else row.values
    if reference.test_size:
        radii = 100 * clt_radius(reference.test_accuracy, reference.test_size)
        axes.vlines(values, gaps - radii, gaps + radii, "0.8", linewidth=0.5, zorder=0)
    fitting = [part for part in row.breakdown if len(reference.hyperparameters[part.hyperparameter]) <= len(_MARKERS)]
    name = min(fitting, key=lambda part: part.granulated_kendall).hyperparameter if fitting else None
    codes = reference.codes[:, list(reference.hyperparameters).index(name)] if name else np.zeros(len(gaps))
    labels, marks = reference.hyperparameters[name] if name else [""], []
    for code, shade in enumerate(np.linspace(0, 1, len(labels))):
        marks += axes.plot(
            values[codes == code],
            gaps[codes == code],
            _MARKERS[code],
            color=f"{shade:.2f}",
            markersize=3.5,
            markeredgecolor="black",
            markeredgewidth=0.5,
        )
    if name:
        figure.legend(
            marks,
            [_short(label, 16) for label in labels],
            title=_short(name),
            loc="outside upper center",
            ncols=min(len(labels), 3),
            frameon=False,
        )
    axes.set(
        xlabel=textwrap.fill("log10 of " * logarithmic + row.submission[:100], 55),
        ylabel=f"gap on {_short(reference.task)}, in points",
    )
    return figure


@matplotlib.rc_context(STYLE)
def _matrix(values: np.ndarray, rows: Sequence[str], columns: Sequence[str], title: str) -> Figure:
    """Darker is stronger, and each cell has its number, in hundredths."""
    is_long = max(map(len, columns)) > 3
    figure, axes = _new(0.6 + 0.6 * is_long + _ROW_INCHES * len(rows))
    axes.pcolormesh(np.abs(np.nan_to_num(values)), cmap="Greys", vmin=0, vmax=2)
    for (row, column), value in np.ndenumerate(values):
        size = 6 if len(columns) <= 10 else 5
        axes.text(
            column + 0.5,
            row + 0.5,
            "" if np.isnan(value) else round(100 * value),
            ha="center",
            va="center",
            size=size,
            in_layout=False,
        )
    axes.set_yticks(np.arange(len(rows)) + 0.5, [_short(name, 20) for name in rows])
    axes.set_xticks(
        np.arange(len(columns)) + 0.5,
        [_short(name, 16) for name in columns],
        rotation=45 * is_long,
        ha="right" if is_long else "center",
    )
    axes.set(ylim=(len(rows), 0))
    axes.tick_params(length=0)
    figure.suptitle(f"{title} x 100", size=7)
    return figure
