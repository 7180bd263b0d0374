"""Writes all of a comparison's files together, so that none is left over from another."""

import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from pgdl.reports.bibliography import bibliography
from pgdl.reports.literature import CITED_FOR, COMPETITION, PUBLISHED_SCORES
from pgdl.reports.statement import statement
from pgdl.reports.statistics import SCORE, STATISTICS
from pgdl.studies.result import Evaluation
from pgdl.submissions.catalogue import BUILT_IN
from pgdl.tasks.official import OFFICIAL_TASKS
from pgdl_ingestion import __version__
from pgdl_ingestion.files import replacing
from pgdl_ingestion.submission import Submission, mark_output
from pgdl_scoring.score_files import write_text

if TYPE_CHECKING:
    from pgdl_scoring.report import Published


def write_comparison(
    out: Path, evaluation: Evaluation, published: bool = False, statistics: Sequence[str] = (SCORE,)
) -> None:
    from pgdl.reports.tex import comparison_table  # pandas and Matplotlib are slow to import
    from pgdl_scoring.report import write_report
    from pgdl_scoring.tables import write_tables

    mark_output(out)
    others = _published(evaluation) if published else {}
    write_tables(out, evaluation.comparisons)
    write_report(
        out / "report.html",
        evaluation.comparisons,
        unscored=evaluation.unscored,
        published=others,
        cautions=evaluation.reasons,
    )
    write_text(out / "comparison.tex", comparison_table(evaluation.comparisons, others, statistics))
    sources = [contender.source or "" for contender in evaluation.contenders if isinstance(contender, Submission)]
    used = [source.removeprefix(BUILT_IN) for source in sources if source.startswith(BUILT_IN)]
    used += [entry.measure for entries in others.values() for entry in entries]
    write_text(
        out / "references.bib",
        bibliography(
            [
                COMPETITION,
                *(STATISTICS[name] for name in statistics),
                *(CITED_FOR[name] for name in used if name in CITED_FOR),
            ],
            __version__,
        ),
    )
    write_text(out / "statement.txt", statement(evaluation))
    _write_figures(out / "figures", evaluation)


def _published(evaluation: Evaluation) -> "dict[str, list[Published]]":
    from pgdl_scoring.report import Published

    found = {}
    for reference in (comparison.reference for comparison in evaluation.comparisons):
        official = OFFICIAL_TASKS.get(reference.task)
        if official and official.models == len(reference.models) and not reference.caveat:
            scores = {
                name: (source, dict(zip(OFFICIAL_TASKS, row, strict=False)).get(reference.task))
                for name, (source, row) in PUBLISHED_SCORES.items()
            }
            found[reference.task] = [
                Published(name, score, source) for name, (source, score) in scores.items() if score is not None
            ]
    if not found:
        print(
            "warning: published scores exist only for the competition's own tasks, so none is shown.", file=sys.stderr
        )
    return found


def _write_figures(folder: Path, evaluation: Evaluation) -> None:
    import matplotlib

    from pgdl.reports.figures import KINDS, STYLE, draw_figures
    from pgdl.reports.fonts import FontWarning

    for path in (path for kind in KINDS for path in folder.glob(f"{kind}-*.pdf")):
        path.unlink()
    with matplotlib.rc_context(STYLE), warnings.catch_warnings(record=True, action="ignore") as caught:
        warnings.simplefilter("always", FontWarning)  # once, in place of Matplotlib's for each letter
        for name, figure in draw_figures(evaluation.comparisons):
            with replacing(folder / f"{name}.pdf") as temporary:
                figure.savefig(temporary, format="pdf", metadata={"CreationDate": None})
    for warning in caught:
        print(f"warning: {warning.message}", file=sys.stderr)
