"""Comparisons and figures from a table of runs."""

from __future__ import annotations

import sys
import tempfile
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from pgdl.api.arguments import contenders_of, optional_path, several
from pgdl.api.notebook import ORIGIN
from pgdl.reports.statistics import SCORE, checked_statistics
from pgdl.reports.writing import write_comparison
from pgdl.studies.evaluating import evaluate_studies
from pgdl.studies.result import Evaluation
from pgdl.studies.running import RunOptions
from pgdl.submissions.catalogue import MEASURES
from pgdl.tables.choices import Choices
from pgdl.tasks.selection import scored_tasks
from pgdl_ingestion.files import InputError
from pgdl_ingestion.runner import KIT_BUDGET, Limits
from pgdl_scoring.assessment import Entry
from pgdl_scoring.design import ALL_COLUMNS
from pgdl_scoring.luck import NO_LUCK
from pgdl_scoring.reference import Reference
from pgdl_scoring.verdicts import doubts, remarks

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


def compare_table(
    frame: pd.DataFrame | str | Path,
    measures: Sequence[Any] | None = None,
    *,
    hyperparameters: Sequence[str] | None = None,
    train_acc: str | None = None,
    test_acc: str | None = None,
    gap: str | None = None,
    test_size: int | None = None,
    bins: int | Mapping[str, int] | None = None,
    baseline: str | None = None,
    out: str | Path | None = None,
    record: bool = True,
    load: str | Callable[[dict[str, Any]], Any] | None = None,
    jobs: int = 1,
    scheduler: str | None = None,
    budget: float | None = KIT_BUDGET,
    timeout: float | None = None,
    where: str | Sequence[str] = (),
    luck: bool = True,
    tex: str | Sequence[str] = SCORE,
) -> pd.DataFrame:
    """Score measures on a table of your own runs.

    It prints what each column was taken as, and warns if it had to guess the hyperparameters.

    Parameters
    ----------
    frame : DataFrame, str or Path
        One row per run, or the path of a CSV or .xlsx file.
    measures : list, optional
        Columns, or patterns such as "complexity.*". A leading minus negates them. A frame from `values` needs none.
        With `load`, any that is not a column is computed: a built-in measure, a submission or a function.
    hyperparameters : list of str, optional
        Their columns or patterns. By default they are read from the table.
    train_acc, test_acc, gap : str, optional
        Those columns, if they have unusual names.
    test_size : int, optional
        The number of test examples behind the accuracies. Intervals and sign errors need it.
    bins : int or dict, optional
        The number of bins for continuous hyperparameters, or a number by name. 0 means none.
    baseline : str, optional
        One of the measures.
    out : str or Path, optional
        A folder for the report and the other files of `pgdl compare`.
    record : bool, default True
        Whether this counts among the tries on the task. Give False only in a simulation.
    load : str or callable, optional
        A function from a row to its model and training data. As "study.py:load" it runs in workers, with a cache and
        time limits. If it or a measure is given as a function, that runs in this process.
    jobs : int, default 1
        The number of worker processes.
    scheduler : str, optional
        The address of a Dask cluster to run on.
    budget : float or None, default 300
        The seconds allowed per model, pooled over a task. None lifts the limit.
    timeout : float, optional
        The seconds allowed for any one model.
    where : str or list of str, optional
        Comparisons that a row must meet, such as "train_acc>0.99".
    luck : bool, default True
        With False, nothing is simulated, and the scores have no verdict.
    tex : str or list of str, default "score"
        What `comparison.tex` shows: "score", "tau", "granulated", "sign-error" or "all".

    Returns
    -------
    DataFrame
        The rows of `comparison.csv`. Its `attrs["notes"]` say how the table was read, and what was left out.

    Examples
    --------
    >>> import pandas as pd
    >>> runs = pd.DataFrame({"lr": [0.1, 0.1, 0.01, 0.01], "width": [8, 16, 8, 16], "gap": [0.1, 0.2, 0.3, 0.4]})
    >>> runs["sharpness"] = [1.0, 2.0, 4.0, 3.0]
    >>> pgdl.compare_table(runs, ["sharpness"])[["submission", "kendall_tau", "clears"]].round(2)
      submission  kendall_tau   clears
    0  sharpness         0.67  neither
    """
    from pgdl_scoring.tables import comparison_frame

    choices = _choices(hyperparameters, bins, test_size, where, train_acc=train_acc, test_acc=test_acc, gap=gap)
    statistics, shuffles = checked_statistics(several(tex)), None if luck else NO_LUCK
    if load is None:
        evaluation = _evaluate(frame, measures, choices, baseline, shuffles, record)
    else:
        options = RunOptions(limits=Limits(budget or np.inf, timeout or np.inf), jobs=jobs, scheduler=scheduler)
        evaluation = _evaluate_loaded(
            frame, several(measures or MEASURES), load, choices, optional_path(out), options, baseline, shuffles, record
        )
    if out is not None and evaluation.comparisons:
        write_comparison(Path(out).expanduser(), evaluation, statistics=statistics)
    if evaluation.unscored or not evaluation.comparisons:
        failed = [f"{name} failed on {task}; the causes are printed above." for name, task in evaluation.unscored]
        raise InputError(" ".join(failed or evaluation.reasons))
    for reason in evaluation.reasons:
        warnings.warn(reason, stacklevel=2)
    result = comparison_frame(evaluation.comparisons)
    result.attrs["notes"] = [*_notes(evaluation), *remarks(evaluation.comparisons)]
    return result


def plot(
    frame: pd.DataFrame | str | Path,
    measures: Sequence[str] | None = None,
    *,
    baseline: str | None = None,
    record: bool = True,
    luck: bool = True,
    **options: Any,
) -> dict[str, Figure]:
    """Draw the figures of `compare_table`.

    Parameters
    ----------
    frame : DataFrame, str or Path
        One row per run, or the path of a CSV or .xlsx file.
    measures : list of str, optional
        Columns or patterns. A frame from `values` needs none.
    baseline : str, optional
        One of the measures.
    record : bool, default True
        Whether this counts among the tries on the task. Give False only in a simulation.
    luck : bool, default True
        With False, nothing is simulated, and the scores have no verdict.
    **options
        `hyperparameters`, `train_acc`, `test_acc`, `gap`, `test_size`, `bins` and `where`, as for `compare_table`.

    Returns
    -------
    dict
        Matplotlib figures, by the names of their files.

    Examples
    --------
    >>> import pandas as pd
    >>> runs = pd.DataFrame({"lr": [0.1, 0.1, 0.01, 0.01], "width": [8, 16, 8, 16], "gap": [0.1, 0.2, 0.3, 0.4]})
    >>> runs["sharpness"] = [1.0, 2.0, 4.0, 3.0]
    >>> list(pgdl.plot(runs, ["sharpness"]))
    ['scores-table', 'gap-table-sharpness', 'hyperparameters-table']
    """
    from pgdl.reports.figures import draw_figures

    evaluation = _evaluate(frame, measures, _choices(**options), baseline, None if luck else NO_LUCK, record)
    return dict(draw_figures(evaluation.comparisons))


def _choices(
    hyperparameters: Any = None, bins: Any = None, test_size: int | None = None, where: Any = (), **columns: Any
) -> Choices:
    if unknown := set(columns) - {"train_acc", "test_acc", "gap"}:
        raise TypeError(f"There is no argument {min(unknown)!r}.")
    if test_size is not None and test_size < 1:
        raise InputError("test_size is the number of test examples, and must be 1 or more.")
    return Choices(
        {role: name for role, name in columns.items() if name},
        None if hyperparameters is None else several(hyperparameters),
        {ALL_COLUMNS: bins} if isinstance(bins, int) else bins or {},
        test_size,
        [] if where is None else several(where),
    )


def _evaluate(
    frame: pd.DataFrame | str | Path,
    measures: Sequence[str] | None,
    choices: Choices,
    baseline: str | None,
    shuffles: int | None,
    record: bool,
) -> Evaluation:
    from pgdl.tables.runs import open_table
    from pgdl.tables.study import read_studies

    names = several(measures or [])
    if isinstance(frame, str | Path):
        studies = read_studies(open_table(Path(frame).expanduser(), choices, names), Path(frame).stem, names, choices)
    elif origin := frame.attrs.get(ORIGIN):
        studies = _from_values(frame, origin, names, choices)
    else:
        studies = read_studies(open_table(frame, choices), "table", names, choices)
    evaluation = evaluate_studies(studies, baseline, shuffles, record)
    return _told(evaluation)


def _evaluate_loaded(
    frame: pd.DataFrame | str | Path,
    measures: list[Any],
    load: Any,
    choices: Choices,
    out: Path | None,
    options: RunOptions,
    baseline: str | None,
    shuffles: int | None,
    record: bool,
) -> Evaluation:
    from pgdl.studies.loaded_studies import evaluate_loaded, find_loader
    from pgdl.tables.columns import fitting
    from pgdl.tables.runs import open_table

    is_file = isinstance(frame, str | Path)
    table = Path(frame).expanduser() if is_file else Path("table")
    sheet = open_table(table if is_file else frame, choices)
    columns = [own for own in measures if isinstance(own, str) and fitting(sheet.columns, own)]
    if unclear := [name for name in columns if name in MEASURES]:
        raise sheet.fault(f"has a column {unclear[0]}, which is also a built-in measure. Rename the column")
    contenders = contenders_of([own for own in measures if own not in columns], None)
    with tempfile.TemporaryDirectory() as scratch:
        given = sheet, table, columns, choices, out or Path(scratch), options
        evaluation = evaluate_loaded(
            contenders, load if callable(load) else find_loader(load), *given, baseline, shuffles, record
        )
    return _told(evaluation)


def _from_values(
    frame: pd.DataFrame, origin: Mapping[str, Any], names: list[str], choices: Choices
) -> list[tuple[Reference, list[Entry]]]:
    """While the frame is still its tasks' whole table, it is scored on those tasks, and counts among their looks."""
    from pgdl.tables.columns import fitting, is_negated
    from pgdl.tables.runs import open_table
    from pgdl.tables.study import read_studies
    from pgdl_scoring.tables import models_frame

    def spelled_out(given: str) -> list[str]:
        columns = list(map(str, others))
        return [given] if is_negated(given, columns) else fitting(columns, given) or [given]

    settings = [name for name in origin["hyperparameters"] if name in frame]
    others = [name for name in frame if name not in ("task", "train_acc", "test_acc", "gap", *settings)]
    names = list(dict.fromkeys(name for own in names for name in spelled_out(own))) or others
    studies = []
    if (
        not (choices.columns or choices.bins or choices.where)
        and choices.hyperparameters is None
        and set(names) <= set(frame)
    ):
        for task in scored_tasks(optional_path(origin["data"]), origin["tasks"], choices.test_size):
            own, table = frame[frame["task"] == task.name] if "task" in frame else frame, models_frame(task.reference)
            is_whole = sorted(own.index) == sorted(table.index) and set(table) <= set(own)
            if is_whole and (own.loc[table.index, table.columns] == table)[table.notna()].all(axis=None):
                columns = own.loc[table.index, names].select_dtypes("number").astype(float)
                if columns.shape[1] == len(names) and np.isfinite(columns).all(axis=None):
                    studies.append((task.reference, [Entry(str(name), columns[name].to_numpy()) for name in names]))
    if len(studies) == len(origin["tasks"]):
        return studies
    chosen = settings if choices.hyperparameters is None else choices.hyperparameters
    choices = replace(choices, hyperparameters=chosen, test_size=choices.test_size or origin["test_size"])
    return read_studies(open_table(frame, choices), origin["tasks"][0], names, choices)


def _told(evaluation: Evaluation) -> Evaluation:
    for note in _notes(evaluation):
        print(note, file=sys.stderr)
    for doubt in doubts(evaluation.comparisons):
        warnings.warn(doubt.in_python, stacklevel=4)
    return evaluation


def _notes(evaluation: Evaluation) -> list[str]:
    return [note for c in evaluation.comparisons for note in (*c.reference.notes, c.reference.caveat) if note]
