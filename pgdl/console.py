"""Tables for the terminal."""

from collections.abc import Iterable, Sequence
from typing import Any

from tabulate import tabulate

from pgdl.evaluation import Evaluation
from pgdl_scoring import verdicts
from pgdl_scoring.assessment import Assessment
from pgdl_scoring.formatting import number, points, probability, span


def table(headers: Sequence[str], rows: Iterable[Sequence[Any]], text_columns: int = 1) -> str:
    """Cells are shown as they are given. The first columns are text, and the rest align right."""
    cells = [[str(cell) for cell in row] for row in rows]
    alignment = ["left" if index < text_columns else "right" for index in range(len(headers))]
    return tabulate(cells, headers, disable_numparse=True, colalign=alignment if cells else None)


def _columns(row: Assessment) -> dict[str, str]:
    return {
        "task": row.task,
        "submission": row.submission,
        "score": "EXCEEDED" if row.exceeded else points(row.score),
        "95% interval": span(row.score_low, row.score_high),
        "chance": points(row.chance_p95),
        "grid": points(row.grid_p95),
        "clears": row.clears or "",
        "p": probability(row.p_value),
        "k": str(row.looks or ""),
        "p of k": probability(row.corrected_p_value),
        "ceiling": points(row.noise_ceiling, 0),
        "tau": number(row.kendall_tau),
        "seconds": number(row.seconds, 1),
        "vs baseline": row.verdict or "",
    }


def describe_evaluation(evaluation: Evaluation, leave_out: Sequence[str] = ()) -> str:
    """One table, best first within each task, and what a reader must know to trust it."""
    rows = [
        _columns(row)
        for comparison in evaluation.comparisons
        for row in sorted(comparison.rows, key=lambda row: -row.score)
    ]
    if not rows:
        return "Nothing could be scored."
    headers = [header for header in rows[0] if header not in leave_out]
    rows += [{"task": task, "submission": name, "score": "failed"} for name, task in evaluation.unscored]
    if len(evaluation.comparisons) > 1:
        incomplete = {name for name, _ in evaluation.unscored}
        rows += [
            {"task": "average", "submission": standing.submission, "score": number(standing.average)}
            for standing in verdicts.standings(evaluation.comparisons)
            if standing.submission not in incomplete
        ]
    notes = [
        "Scores are times 100. An informative measure clears both the chance level and the grid level.",
        "k counts the submissions scored on the task so far; 'p of k' is the p-value of the best of k.",
        "Intervals and the paired verdict cover the sampling of the test set, for these fixed models.",
        *(f"warning: {warning}" for warning in verdicts.warnings(evaluation.comparisons)),
    ]
    body = table(headers, ([row.get(header, "") for header in headers] for row in rows), text_columns=2)
    return "\n".join(["", body, "", *notes])
