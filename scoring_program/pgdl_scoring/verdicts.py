"""A comparison in words, for the console and the report alike."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from .assessment import Assessment, TaskComparison
from .formatting import probability
from .luck import NO_LUCK, SIGNIFICANCE, best_of
from .reference import FITTED_ACCURACY, KENDALL, OFFICIAL, in_the_mean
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


class Reply(NamedTuple):
    """To a question that has a yes or a no."""

    word: str
    detail: str = ""


def standings(comparisons: Sequence[TaskComparison]) -> list[Standing]:
    """Best first. One that lacks a task comes last, since its mean is not comparable; before it, any that only runs
    backwards."""
    rows: dict[str, list[Assessment]] = defaultdict(list)
    for comparison in comparisons:
        for row in comparison.rows:
            rows[row.submission].append(row)
    found = [
        Standing(name, own, average_score([None if row.exceeded else row.score for row in in_the_mean(own)]))
        for name, own in rows.items()
    ]
    return sorted(found, key=lambda one: (-len(one.rows), all(row.backwards for row in one.rows), -one.average))


def flaw(row: Assessment) -> str:
    """Why it cannot be the best, whatever it scores."""
    return "ran out of time" if row.exceeded else "is constant" if row.constant else "runs backwards" * row.backwards


def flaws_of(rows: Iterable[Assessment]) -> str:
    return " or ".join(sorted(set(map(flaw, rows))))


def best_first(rows: Iterable[Assessment]) -> list[Assessment]:
    return sorted(rows, key=lambda row: (bool(flaw(row)), -row.score))


def best_of_task(rows: Iterable[Assessment]) -> Assessment | None:
    return next((row for row in best_first(rows) if not flaw(row)), None)


def p_against_luck(row: Assessment) -> float | None:
    """Corrected, if the tries were counted."""
    return row.corrected_p_value or max(row.p_value or 0, row.grid_p_value or 0) or None


def against_luck(row: Assessment) -> Reply:
    if (p_value := p_against_luck(row)) is None:
        return Reply("Not tested")
    p = _p(p_value)
    if row.clears != "both" and row.clears_at_one_look == "both":
        return Reply("No", f"significant alone, but not among {row.looks} tries: {p}")
    return Reply("Yes" if row.clears == "both" else "No", p)


def against_the_baseline(row: Assessment, comparison: TaskComparison) -> Reply:
    if comparison.baseline is None:
        return Reply("No baseline", "name one with --baseline" * (len(comparison.rows) > 1))
    if row.submission == comparison.baseline:
        return Reply("It is the baseline")
    words = {"better": "Yes", "worse": "No", "backwards": "No", "cannot tell": "Cannot tell"}
    return Reply(words.get(row.verdict or "", "Not tested"), comparison.baseline)


def beyond_the_hyperparameters(row: Assessment) -> Reply:
    if (alone := row.beyond_hyperparameters_p_value) is None:
        return Reply("Not tested")
    corrected = best_of(alone, row.looks or 1)
    if corrected < SIGNIFICANCE:
        return Reply("Yes", "in reverse, " * ((row.within_setting_correlation or 0) < 0) + _p(corrected))
    return Reply(
        "No sign", f"significant alone, but not among {row.looks} tries: " * (alone < SIGNIFICANCE) + _p(corrected)
    )


def on_the_hyperparameters(row: Assessment) -> str:
    """A sentence, if there was a test."""
    word, detail = beyond_the_hyperparameters(row)
    return {
        "Yes": f"It knows more than the hyperparameters: it follows the gap among the seeds of a setting ({detail}).",
        "No sign": f"There is no sign that it knows more than the hyperparameters ({detail}).",
    }.get(word, "")


def describe(standing: Standing) -> str:
    """The rest of a sentence that starts with the submission's name."""
    rows, averaged = standing.rows, in_the_mean(standing.rows)
    if late := [row.task for row in averaged if row.exceeded]:
        return f"ran out of time on {', '.join(late)}, so its average is 0."
    if all(row.constant for row in rows):
        return "is constant, so it ranks nothing."
    where = f"on {averaged[0].task}" if len(averaged) == 1 else f"on average over {len(averaged)} tasks"
    mark = "" if all(row.statistic == OFFICIAL for row in averaged) else " (not the official score)"
    sentences = [f"scores {standing.average:.2f} {where}{mark}."]
    if standing.informative_tasks:
        sentences.append(f"It beats luck{_on(standing.informative_tasks, rows)}.")
    elif any(row.clears == "both" for row in rows):
        sentences.append("It beats luck only where it runs backwards.")
    elif any(row.clears for row in rows):
        sentences.append("That could be luck.")
    counts = {word: sum(row.verdict == word for row in rows) for word in _VERDICTS}
    if against := [word + _on(count, rows) for word, count in counts.items() if count]:
        sentences.append(f"Against the baseline: {', '.join(against)}.")
    if len(rows) == 1:
        sentences.append(on_the_hyperparameters(rows[0]))
    elif count := sum(beyond_the_hyperparameters(row).word == "Yes" for row in rows):
        sentences.append(f"It knows more than the hyperparameters{_on(count, rows)}.")
    return " ".join(sentences).rstrip()


def doubts(comparisons: Sequence[TaskComparison]) -> list[str]:
    return [doubt for comparison in comparisons for doubt in comparison.reference.doubts]


def warnings(comparisons: Sequence[TaskComparison]) -> list[str]:
    references = [comparison.reference for comparison in comparisons]
    found = [reference.caveat for reference in references if reference.caveat]
    if len(in_the_mean(references)) < len(references):
        apart = ", ".join(reference.task for reference in references if reference.statistic == KENDALL)
        found.append(f"Averages leave out the tasks scored by Kendall's tau, which has another scale: {apart}.")
    found += [
        f"{count} of the {len(reference.models)} models of {reference.task} never fitted the training set (accuracy "
        f"under {FITTED_ACCURACY}). A measure can score just by finding them: compare with train_error."
        for reference in references
        if (count := reference.underfitted.sum())
    ]
    found += [
        f"The test accuracies are not known for {reference.task}, so it has no intervals and no ceiling: a gap's "
        "sampling error depends on the test accuracy. Add a column test_acc or train_acc, and give the test size."
        if reference.lacks_test_accuracy
        else f"The test set's size is not known for {reference.task}, so it has no intervals and no ceiling. "
        "Give --test-size."
        for reference in references
        if reference.gap_errors is None
    ]
    return found + _across_tasks(comparisons, _flaws)


def remarks(comparisons: Sequence[TaskComparison]) -> list[str]:
    """On what was estimated or left out."""
    return _across_tasks(comparisons, _remarks)


def _across_tasks(comparisons: Sequence[TaskComparison], say: Callable[..., Iterable[tuple[str, str]]]) -> list[str]:
    """`say` gives the words before and after a task's name. Tasks that share a sentence are named in it together."""
    tasks: dict[tuple[str, str], list[str]] = defaultdict(list)
    for comparison in comparisons:
        for parts in say(comparison):
            tasks[parts].append(comparison.reference.task)
    return [f"{before} {', '.join(names)}{after}" for (before, after), names in tasks.items()]


def _remarks(comparison: TaskComparison) -> Iterable[tuple[str, str]]:
    reference, environments = comparison.reference, comparison.environments
    if comparison.shuffles == NO_LUCK:
        yield "There is no verdict on", ": luck was not simulated, so any of these scores could be luck."
    elif reference.is_sampled:
        yield (
            "On",
            ", the levels of luck, intervals and ceiling are estimated from a sample of pairs. Scores are exact.",
        )
    if any(pairs.share < 1 for pairs in reference.neighbours.values()) or (environments and environments.is_sampled):
        yield "On", ", the taus by hyperparameter and the sign errors are estimated from a sample of pairs."
    if environments and environments.why_none:
        yield "No environment counts for the sign errors on", f": {environments.why_none}."
    elif environments and environments.unseen:
        yield "On", f", {environments.coverage}."
    if comparison.why_untested:
        yield "Whether a measure knows more than the hyperparameters is not tested on", f": {comparison.why_untested}."


def _flaws(comparison: TaskComparison) -> Iterable[tuple[str, str]]:
    if names := [row.submission for row in comparison.rows if row.constant]:
        yield f"{', '.join(names)} {'are' if names[1:] else 'is'} constant on", ": every model has the same value."
    if rows := [row for row in comparison.rows if row.backwards]:
        names, verb = [row.submission for row in rows], "run" if rows[1:] else "runs"
        yield f"{', '.join(names)} {verb} backwards on", ": the values fall as the gap rises."


def _p(value: float) -> str:
    return f"p = {probability(value)}".replace("= <", "< ")


def _on(count: int, rows: Sequence[Assessment]) -> str:
    return f" on {count} of {len(rows)} tasks" if len(rows) > 1 else ""
