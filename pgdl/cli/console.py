"""Results for the terminal."""

import shutil
import sys
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

from tabulate import tabulate

from pgdl.reports.names import fill_name
from pgdl.studies.evaluating import Evaluation
from pgdl.studies.sweeping import Cell
from pgdl.submissions.catalogue import ESTIMATE
from pgdl_scoring import verdicts
from pgdl_scoring.assessment import Assessment, TaskComparison
from pgdl_scoring.formatting import number, points, probability, span
from pgdl_scoring.reference import OFFICIAL, in_the_mean

WIDTH = 100
_NARROWEST_NAME = 12  # tabulate gives the header "submission" this much
_OF_LUCK = ("95% interval", "luck", "clears", "tries", "p")


def table(headers: Sequence[str], rows: Iterable[Sequence[Any]], text_columns: int = 1) -> str:
    """Cells are shown as they are given. The first columns are text, and the rest align right."""
    cells = [[str(cell) for cell in row] for row in rows]
    alignment = ["left" if index < text_columns else "right" for index in range(len(headers))]
    return tabulate(cells, headers, disable_numparse=True, colalign=alignment if cells else None)


def score_with_spread(cell: Cell, task: str) -> str:
    if task not in cell.rows:
        return "failed"
    spread = cell.spread(task)
    return points(cell.mean(task)) + _mark(cell.rows[task]) + ("" if spread is None else f" +- {points(spread)}")


def describe_evaluation(evaluation: Evaluation, leave_out: Sequence[str] = (), remarks: bool = False) -> str:
    """The answer for each task in a sentence, then one table, best first within each task, then any warnings."""
    rows = [_columns(row) for comparison in evaluation.comparisons for row in verdicts.best_first(comparison.rows)]
    if not rows:
        return "\n".join(["Nothing could be scored.", *map(wrapped, evaluation.reasons)])
    is_judged = any(comparison.shuffles for comparison in evaluation.comparisons)
    hidden = [*leave_out, *(() if is_judged else _OF_LUCK)]
    headers = [header for header in rows[0] if header not in hidden and any(row[header] for row in rows)]
    rows += [{"task": task, "submission": name, "score": "failed"} for name, task in evaluation.unscored]
    rows += [{"task": task, "submission": name, "score": "skipped"} for name, task in evaluation.skipped]
    if len(evaluation.comparisons) > 1:
        incomplete = {name for name, _ in (*evaluation.unscored, *evaluation.skipped)}
        rows += [
            {
                "task": "average",
                "submission": standing.submission,
                "score": number(standing.average) + _mark(in_the_mean(standing.rows)),
            }
            for standing in verdicts.standings(evaluation.comparisons)
            if standing.submission not in incomplete
        ]
    answers = [_answer(comparison, evaluation.unscored) for comparison in evaluation.comparisons]
    notes = [
        *[_legend(evaluation.comparisons)] * is_judged,
        *_errors_in_points(evaluation),
        *evaluation.reasons,
        *(verdicts.remarks(evaluation.comparisons) if remarks else ()),
        *cautions(evaluation),
        *(f"warning: {doubt}" for doubt in verdicts.doubts(evaluation.comparisons)),
    ]
    body = _fitted_table(headers, [[row.get(header, "") for header in headers] for row in rows])
    return "\n".join(["", *map(wrapped, answers), "", body, "", *map(wrapped, notes)])


def print_notes(evaluation: Evaluation) -> None:
    for note in evaluation.notes:
        print(wrapped(note))


def cautions(evaluation: Evaluation) -> list[str]:
    caveats = {comparison.reference.caveat for comparison in evaluation.comparisons}
    return [f"{'*' if text in caveats else 'warning:'} {text}" for text in verdicts.warnings(evaluation.comparisons)]


def caveats(evaluation: Evaluation) -> str:
    """For a table with marks, and no other warnings."""
    return "".join(f"\n{wrapped(text)}" for text in cautions(evaluation) if text.startswith("*"))


def wrapped(text: str, width: int = WIDTH) -> str:
    return textwrap.fill(text, width, subsequent_indent="  ", break_on_hyphens=False)


def _legend(comparisons: Sequence[TaskComparison]) -> str:
    tries = ", ".join(str(comparison.rows[0].looks or 1) for comparison in comparisons)
    return (
        "Scores are times 100. One under 'luck' is not significant, given the number of different measures tried on "
        f"the task so far ({tries}; see `pgdl history`). 'clears' says whether it beats shuffled values (chance), "
        "random functions of the hyperparameters (grid), or both."
    )


def _answer(comparison: TaskComparison, unscored: Sequence[tuple[str, str]]) -> str:
    """About the best contender other than the baseline."""
    task = comparison.reference.task
    rivals = [row for row in comparison.rows if row.submission != comparison.baseline]
    if not rivals and (failed := [name for name, where in unscored if where == task]):
        return f"On {task}, {', '.join(failed)} failed, and has no score."
    rivals = rivals or comparison.rows
    if (row := verdicts.best_of_task(rivals)) is None:
        subject = "each measure" if rivals[1:] else rivals[0].submission
        return f"On {task}, {subject} {verdicts.flaws_of(rivals)}, so no score there counts."
    others = " besides the baseline" * (len(rivals) < len(comparison.rows))
    subject = f"On {task}, {row.submission}" + (f", the best of {len(rivals)}{others}," if rivals[1:] else "")
    against = {
        "better": "is better than the baseline, and ",
        "worse": "is worse than the baseline, and ",
        "cannot tell": "cannot be told from the baseline, and ",
        "baseline": "is the baseline, and ",
    }
    luck = {"both": "is better than luck", None: "was not tested against luck"}.get(
        row.clears, "is no better than luck"
    )
    sentences = [f"{subject} {against.get(row.verdict or '', '')}{luck}.", verdicts.on_the_hyperparameters(row)]
    if (environments := comparison.environments) and round(row.worst_sign_error or 0, 2):
        counted, total = len(environments.counted), environments.total
        among = f" in the {counted:,} of {total:,} environments that count" * (counted < total)
        sentences.append(f"Its worst sign error{among} is {number(row.worst_sign_error)}, for {row.worst_environment}.")
    return " ".join(filter(None, sentences))


def _errors_in_points(evaluation: Evaluation) -> list[str]:
    """Only the built-in estimate is known to be in the gap's units, with whatever settings."""
    errors: dict[str, list[str]] = {}
    for row in (row for comparison in evaluation.comparisons for row in comparison.rows):
        if row.mean_absolute_error is not None and row.submission.partition(" (")[0] == ESTIMATE:
            errors.setdefault(row.submission, []).append(f"{points(row.mean_absolute_error, 1)} on {row.task}")
    return [f"Mean absolute error of {name} as the gap, in points: {', '.join(own)}." for name, own in errors.items()]


def _mark(rows: Sequence[Assessment]) -> str:
    return "" if all(row.statistic == OFFICIAL for row in rows) else "*"


def _columns(row: Assessment) -> dict[str, str]:
    return {
        "task": row.task,
        "submission": row.submission,
        "score": "EXCEEDED" if row.exceeded else points(row.score) + _mark([row]),
        "95% interval": span(row.score_low, row.score_high),
        "luck": "" if row.exceeded else points(row.luck),
        "clears": row.clears or "",
        "tries": str(row.looks or ""),
        "p": probability(row.corrected_p_value),
        "tau": "constant" if row.constant else number(row.kendall_tau),
        "vs baseline": row.verdict or "",
    }


def _fitted_table(headers: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Long names of tasks and submissions are wrapped, the longer kind first, until the table fits."""
    room = max(WIDTH, shutil.get_terminal_size().columns if sys.stdout.isatty() else 0)
    widths = [max(len(row[column]) for row in rows) for column in (0, 1)]
    while True:
        cells = [[*(fill_name(*pair) for pair in zip(row, widths, strict=False)), *row[2:]] for row in rows]
        text = table(headers, cells, text_columns=2)
        if max(map(len, text.splitlines())) <= room or max(widths) <= _NARROWEST_NAME:
            return text
        widths[widths.index(max(widths))] -= 1
