"""The report: one offline HTML file, with no scripts."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import jinja2

from . import scatter, verdicts
from .assessment import TaskComparison
from .diagnosis import Neighbours, rank_correlations
from .formatting import number, points, probability, span
from .score_files import write_text
from .tables import accuracy_frame

# Okabe and Ito's palette, which colour-blind readers can tell apart.
_COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#7f7f7f", "#b8a900"]


class Published(NamedTuple):
    measure: str
    score: float  # times 100
    source: str


def write_report(
    path: Path,
    comparisons: Sequence[TaskComparison],
    reveal_gaps: bool = True,
    unscored: Sequence[tuple[str, str]] = (),
    published: Mapping[str, Sequence[Published]] | None = None,
    cautions: Sequence[str] = (),
) -> None:
    """Without `reveal_gaps` the page holds nothing about any single model."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(points=points, number=number, probability=probability)
    page = environment.get_template("report.html").render(
        comparisons=comparisons,
        standings=verdicts.standings(comparisons),
        warnings=[
            *(f"{name} failed on {task}." for name, task in unscored),
            *cautions,
            *verdicts.warnings(comparisons),
        ],
        doubts=verdicts.doubts(comparisons),
        reveal_gaps=reveal_gaps,
        published=published or {},
        neighbours=Neighbours,
        correlations=lambda rows: rank_correlations(rows).tolist(),
        colours=_COLOURS,
        describe=verdicts.describe,
        scatter=scatter,
        span=span,
        accuracies=lambda comparison: accuracy_frame([comparison]).replace({math.nan: None}).to_dict("records"),
    )
    write_text(path, page)
