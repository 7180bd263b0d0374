"""A comparison in words, for the console and the report alike."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .assessment import Assessment, TaskComparison
from .reference import FITTED_ACCURACY, OFFICIAL, Doubt
from .score_files import average_score

_VERDICTS = ("better", "worse", "cannot tell", "backwards")


@dataclass(frozen=True)
class Standing:
    submission: str
    rows: list[Assessment]
    average: float  # times 100, as on the leaderboard

    @property
    def informative_tasks(self) -> int:
        return sum(row.clears == "both" and not row.backwards for row in self.rows)


def standings(comparisons: Sequence[TaskComparison]) -> list[Standing]:
    """Best first. One that lacks a task comes last, since its mean is not comparable; before it, any that only runs
    backwards."""
    rows: dict[str, list[Assessment]] = defaultdict(list)
    for comparison in comparisons:
        for row in comparison.rows:
            rows[row.submission].append(row)
    found = [
        Standing(name, own, average_score([None if row.exceeded else row.score for row in own]))
        for name, own in rows.items()
    ]
    return sorted(found, key=lambda one: (-len(one.rows), all(row.backwards for row in one.rows), -one.average))


def describe(standing: Standing) -> str:
    """The rest of a sentence that starts with the submission's name."""
    rows = standing.rows
    if late := [row.task for row in rows if row.exceeded]:
        return f"ran out of time on {', '.join(late)}, so its average is 0."
    where = f"on {rows[0].task}" if len(rows) == 1 else f"on average over {len(rows)} tasks"
    mark = "" if all(row.statistic == OFFICIAL for row in rows) else " (not the official score)"
    sentences = [f"scores {standing.average:.2f} {where}{mark}."]
    if standing.informative_tasks:
        sentences.append(f"It clears both the chance level and the grid level{_on(standing.informative_tasks, rows)}.")
    elif any(row.clears == "both" for row in rows):
        sentences.append("It clears the luck levels only where it runs backwards.")
    else:
        sentences.append("That could be luck: nowhere does it clear both the chance level and the grid level.")
    counts = {word: sum(row.verdict == word for row in rows) for word in _VERDICTS}
    if against := [word + _on(count, rows) for word, count in counts.items() if count]:
        sentences.append(f"Against the baseline: {', '.join(against)}.")
    return " ".join(sentences)


def doubts(comparisons: Sequence[TaskComparison]) -> list[Doubt]:
    return [doubt for comparison in comparisons for doubt in comparison.reference.doubts]


def warnings(comparisons: Sequence[TaskComparison]) -> list[str]:
    found = [comparison.reference.caveat for comparison in comparisons if comparison.reference.caveat]
    found += [
        f"{count} of the {len(reference.models)} models of {reference.task} never fitted the training set (accuracy "
        f"under {FITTED_ACCURACY}). A measure can score just by finding them: compare with train_error."
        for reference in (comparison.reference for comparison in comparisons)
        if (count := reference.underfitted.sum())
    ]
    found += [
        f"The test accuracies are not known for {reference.task}, so it has no intervals and no ceiling, even with "
        "--test-size. Add a column test_acc or train_acc."
        if np.isnan(reference.test_accuracy).any()
        else f"The test set's size is not known for {reference.task}, so it has no intervals and no ceiling. "
        "Give --test-size."
        for reference in (comparison.reference for comparison in comparisons)
        if reference.test_size is None
    ]
    return found + [
        f"{row.submission} runs backwards on {row.task} (Kendall's tau {row.kendall_tau:.2f}): "
        "it falls as the gap rises, which the score hides."
        for comparison in comparisons
        for row in comparison.rows
        if row.backwards
    ]


def _on(count: int, rows: Sequence[Assessment]) -> str:
    return f" on {count} of {len(rows)} tasks" if len(rows) > 1 else ""
