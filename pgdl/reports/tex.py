"""comparison.tex: a table for each statistic that was asked for, with the paper that defines it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from pgdl.reports.literature import GRANULATED, SCORE, SIGN_ERROR, STATISTICS, TAU
from pgdl.reports.tex_layout import PACKAGES, Cell, Column, Row, Table, typeset
from pgdl.reports.tex_text import breakable
from pgdl_scoring import verdicts
from pgdl_scoring.assessment import Assessment, TaskComparison
from pgdl_scoring.formatting import number
from pgdl_scoring.reference import in_the_mean
from pgdl_scoring.report import Published

_NAME_IN_A_CAPTION = 100  # points


class _Entry(NamedTuple):
    value: float | None = None
    marks: str = ""
    competes: bool = True


def comparison_table(
    comparisons: Sequence[TaskComparison],
    published: Mapping[str, Sequence[Published]],
    statistics: Sequence[str] = (SCORE,),
) -> str:
    makers: dict[str, Callable[[], Iterator[Table | str]]] = {
        SCORE: lambda: _scores(comparisons, published),
        TAU: lambda: _taus(comparisons),
        GRANULATED: lambda: _granulated(comparisons),
        SIGN_ERROR: lambda: _sign_errors(comparisons),
    }
    parts = [own if isinstance(own, str) else typeset(own) for name in statistics for own in makers[name]()]
    return "\n".join([f"% Needs {PACKAGES}, and references.bib for the citations.", *parts])


def _scores(comparisons: Sequence[TaskComparison], published: Mapping[str, Sequence[Published]]) -> Iterator[Table]:
    tasks = [comparison.reference for comparison in comparisons]
    entries, blocks = [], []
    for standing in verdicts.standings(comparisons):
        rows = {row.task: row for row in standing.rows}
        competes = not any(row.backwards for row in standing.rows)
        mean = _Entry(standing.average if len(rows) == len(tasks) else None, r"\downarrow" * (not competes), competes)
        entries.append((standing.submission, [*(_score(rows.get(task.task)) for task in tasks), mean]))
        blocks.append("ours")
    for name in dict.fromkeys(entry.measure for own in published.values() for entry in own):
        scores = [
            next((own.score for own in published.get(task.task, ()) if own.measure == name), None) for task in tasks
        ]
        known = [score for score in scores if score is not None]
        entries.append(
            (f"{name} (published)", [*map(_Entry, scores), _Entry(fmean(known) if known == scores else None)])
        )
        blocks.append("published")
    for title, key in (
        ("Chance level", "corrected_chance_level"),
        ("Grid level", "corrected_grid_level"),
        ("Noise ceiling", "noise_ceiling"),
    ):
        if any(levels := [max(getattr(row, key) or 0 for row in own.rows) for own in comparisons]):
            entries.append((title, [*(_Entry(100 * level or None, competes=False) for level in levels), _Entry()]))
            blocks.append("levels")
    looks = ", ".join(str(comparison.rows[0].looks or 1) for comparison in comparisons)
    notes = [
        rf"$^{{\dagger}}$Could be luck: not above both levels, given the measures tried on each task ({looks})."
        if comparisons[0].shuffles
        else "These scores were not tested against luck.",
        *[r"$^{\downarrow}$Falls as the gap rises, so it cannot be the best."]
        * any(row.backwards for comparison in comparisons for row in comparison.rows),
        *["The mean leaves out the tasks that are scored by Kendall's tau."] * (len(in_the_mean(tasks)) < len(tasks)),
        *["Published rows are their authors' figures, and were not computed here."] * any(published.values()),
    ]
    yield Table(
        "tab:pgdl",
        rf"PGDL scores~{_cite(SCORE)}, times 100. The best in each column is in bold.",
        [
            *(Column(task.task, task.caveat.replace(f"The score on {task.task}", "This score", 1)) for task in tasks),
            *[Column("Mean")] * (len(tasks) > 1),
        ],
        [row._replace(block=block) for row, block in zip(_rows(entries, 1), blocks, strict=True)],
        notes,
    )


def _score(row: Assessment | None) -> _Entry:
    if row is None or row.exceeded:
        return _Entry()
    marks = r"\dagger" * (row.clears not in ("both", None)) + r"\downarrow" * row.backwards
    return _Entry(100 * row.score, marks, not row.backwards)


def _taus(comparisons: Sequence[TaskComparison]) -> Iterator[Table]:
    tasks, entries = [comparison.reference.task for comparison in comparisons], []
    for standing in verdicts.standings(comparisons):
        taus = {row.task: row.kendall_tau for row in standing.rows if row.kendall_tau is not None}
        mean = fmean(taus.values()) if len(taus) == len(tasks) else None
        entries.append((standing.submission, [*(_Entry(taus.get(task)) for task in tasks), _Entry(mean)]))
    yield Table(
        "tab:pgdl-tau",
        rf"Kendall's $\tau$~{_cite(TAU)} between each measure and the gap. The highest in each column is in bold.",
        [*map(Column, tasks), *[Column("Mean")] * (len(tasks) > 1)],
        _rows(sorted(entries, key=lambda own: -(-2 if own[1][-1].value is None else own[1][-1].value)), 2),
    )


def _granulated(comparisons: Sequence[TaskComparison]) -> Iterator[Table | str]:
    for place, comparison in enumerate(comparisons, 1):
        task = breakable(comparison.reference.task, _NAME_IN_A_CAPTION)
        rows = sorted((row for row in comparison.rows if row.breakdown), key=lambda row: -(row.granulated_kendall or 0))
        if not rows:
            yield f"% No granulated tau on {task}: no two runs differ in one hyperparameter alone.\n"
            continue
        taus = [
            [*(part.granulated_kendall for part in row.breakdown), row.granulated_kendall, row.kendall_tau]
            for row in rows
        ]
        pairs = ", ".join(f"{part.pairs:,}" for part in rows[0].breakdown)
        yield Table(
            f"tab:pgdl-granulated-{place}",
            rf"Granulated Kendall's $\tau$~{_cite(GRANULATED)} on {task}: along each hyperparameter, their mean, and "
            r"$\tau$ over all pairs. The highest in each column is in bold.",
            [*(Column(part.hyperparameter) for part in rows[0].breakdown), Column("Mean"), Column("All pairs")],
            _rows([(row.submission, list(map(_Entry, own))) for row, own in zip(rows, taus, strict=True)], 2),
            [
                f"Pairs of runs behind each hyperparameter, in order: {pairs}.",
                *["Continuous hyperparameters are cut into bins."] * bool(comparison.reference.unbinned),
            ],
        )


def _sign_errors(comparisons: Sequence[TaskComparison]) -> Iterator[Table | str]:
    for place, comparison in enumerate(comparisons, 1):
        task, environments = breakable(comparison.reference.task, _NAME_IN_A_CAPTION), comparison.environments
        assert environments is not None
        entries = [
            (
                row.submission,
                [
                    row.mean_sign_error,
                    row.p90_sign_error,
                    row.worst_sign_error,
                    *(errors[own].max() for own in environments.along.values()),
                ],
            )
            for row in sorted(comparison.rows, key=lambda row: row.mean_sign_error or 0)
            if (errors := row.sign_errors) is not None and len(errors)
        ]
        if not entries:
            yield f"% No sign errors on {task}: {environments.why_none or 'no measure finished'}.\n"
            continue
        yield Table(
            f"tab:pgdl-sign-error-{place}",
            f"Sign errors~{_cite(SIGN_ERROR)} over the environments of {task}, and the worst "
            "along each hyperparameter. The lowest in each column is in bold.",
            list(map(Column, ("Mean", "90th pct.", "Worst", *environments.along))),
            _rows([(name, list(map(_Entry, own))) for name, own in entries], 2, best=min),
            [breakable(f"Here {environments.coverage}.", _NAME_IN_A_CAPTION)],
        )


def _rows(entries: Sequence[tuple[str, Sequence[_Entry]]], digits: int, best: Callable[..., str] = max) -> list[Row]:
    """The best of each column is judged as it is printed, so that equal numbers are all bold."""
    tops = [
        best(
            (number(own.value, digits) for own in column if own.competes and own.value is not None),
            key=float,
            default="",
        )
        for column in zip(*(own for _, own in entries), strict=True)
    ]

    def cell(entry: _Entry, top: str) -> Cell:
        text = number(entry.value, digits)
        return Cell(text, entry.competes and text == top, entry.marks) if text else Cell()

    return [Row(name, list(map(cell, own, tops))) for name, own in entries]


def _cite(statistic: str) -> str:
    return rf"\cite{{{STATISTICS[statistic]}}}"
