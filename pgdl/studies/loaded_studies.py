"""From a table of runs and a function that loads each, to a comparison."""

import sys
import textwrap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pgdl.studies.contenders import Contender, Predictions, line_up, variant_name
from pgdl.studies.evaluating import evaluate_studies
from pgdl.studies.functions import Function
from pgdl.studies.loading import Study, built_in_name, compute_here, compute_in_workers
from pgdl.studies.result import Evaluation
from pgdl.studies.row_cache import Row, named_paths
from pgdl.studies.running import RunOptions
from pgdl.tables.choices import Choices
from pgdl.tables.columns import fitting
from pgdl.tables.names import plain
from pgdl.tables.rows import rows_as_dicts
from pgdl.tables.sheet import Sheet
from pgdl.tables.study import finished_runs, read_study, split_by_task
from pgdl_ingestion.files import InputError
from pgdl_ingestion.outcome import Status
from pgdl_ingestion.runner import TaskRun
from pgdl_ingestion.submission import Loader, Submission, mark_output
from pgdl_ingestion.summary import describe_run
from pgdl_ingestion.worker.loader_backend import forgetting_imports, import_function
from pgdl_scoring.files import list_names


def find_loader(where: str) -> Loader:
    file, _, function = where.rpartition(":")
    if not (function.isidentifier() and Path(file).expanduser().is_file()):
        raise InputError(f"--load {where}: give a file that exists and a function in it, as in study.py:load.")
    return Loader(Path.cwd(), Path(file).expanduser().absolute(), function)


def evaluate_loaded(
    contenders: Sequence[Contender],
    load: Loader | Callable[..., Any],
    sheet: Sheet,
    table: Path,
    columns: Sequence[str],
    choices: Choices,
    out: Path,
    options: RunOptions,
    baseline: str | None = None,
    shuffles: int | None = None,
    record: bool = True,
) -> Evaluation:
    """`table` names the study, and cells may name files beside it. `columns` are the measures that it has."""
    measures = _lined_up(contenders, [name for own in columns for name in fitting(sheet.columns, own)], baseline)
    parts = split_by_task(sheet, table.stem, choices)
    places = [finished_runs(part, task, columns, choices) for task, part in parts]
    rows = _rows(
        sheet, table, {part.lines[n] for (_, part), own in zip(parts, places, strict=True) for n in own.values()}
    )
    studies = [
        Study(task, {name: rows[part.lines[place]] for name, place in own.items()})
        for (task, part), own in zip(parts, places, strict=True)
    ]
    mark_output(out)
    _compute(measures, studies, load, out / "loading.log", options)

    scored, unscored, skipped = [], [], {}
    for (task, part), own, study in zip(parts, places, studies, strict=True):
        notes, computed, seconds = _describe(study, sheet), {}, {}
        for name in (measure.name for measure in measures):
            run = study.runs.get(name)
            if run and run.skipped:
                skipped[name, task] = run.skipped
            elif run and study.is_finished_by(run):
                for key, values in _columns(run, study, own, len(part.lines)).items():
                    computed[variant_name(name, key)], seconds[variant_name(name, key)] = values, run.seconds
            else:
                unscored.append((name, task))
        if computed or columns:
            reference, entries = read_study(part, task, columns, choices, computed)
            entries = [replace(entry, seconds=seconds.get(entry.submission)) for entry in entries]
            scored.append((replace(reference, notes=(*reference.notes, *notes)), entries))
    is_lost = any(name == baseline for name, _ in (*unscored, *skipped))
    evaluation = evaluate_studies(scored, None if is_lost else baseline, shuffles, record)
    left_out = sum(len(study.left_out) for study in studies)
    return replace(evaluation, contenders=list(measures), unscored=unscored, skipped=skipped, runs_left_out=left_out)


def _columns(run: TaskRun, study: Study, places: Mapping[str, int], length: int) -> dict[str | None, np.ndarray]:
    """By variant, with NaN for the rows that do not count."""
    keys: Sequence[str | None] = run.variants or [None]
    columns = {key: np.full(length, np.nan) for key in keys}
    for key, column in columns.items():
        for name, value in run.predictions(key).items():
            column[places[name]] = np.nan if name in study.left_out else value
    return columns


def _lined_up(
    contenders: Sequence[Contender], columns: Sequence[str], baseline: str | None
) -> list[Submission | Function]:
    measures = []
    for own in line_up(contenders, None, has_models=False)[0]:
        if isinstance(own, Predictions):
            raise InputError(f"{own.name} holds predictions for a task. With a table, put its values in a column.")
        if own.name in columns:
            raise InputError(f"{own.name} is both a column among --measures and a measure to compute. Leave one out.")
        measures.append(own)
    names = [*(own.name for own in measures), *columns]
    if baseline is not None and plain(baseline.partition("[")[0]) not in map(plain, names):
        raise InputError(f"The baseline {baseline!r} is not among the measures. Choose from: {', '.join(names)}.")
    return measures


def _rows(sheet: Sheet, table: Path, lines: set[int]) -> dict[int, Row]:
    """Only those at these lines, so that a word such as "Mean" in another does not turn a column into text."""
    sheet = sheet.only([run for run, line in enumerate(sheet.lines) if line in lines])
    cells, folders = zip(*sheet.columns.values(), strict=True), [Path.cwd(), table.absolute().parent]
    return {
        line: Row(values, named_paths(own, folders))
        for line, values, own in zip(sheet.lines, rows_as_dicts(sheet), cells, strict=True)
    }


def _compute(
    measures: Sequence[Submission | Function],
    studies: Sequence[Study],
    load: Loader | Callable[..., Any],
    log: Path,
    options: RunOptions,
) -> None:
    """Only what lies in files can reach a worker."""
    submissions = [own for own in measures if isinstance(own, Submission)]
    if not isinstance(load, Loader):
        if options.jobs > 1 or options.scheduler or not all(map(built_in_name, submissions)):
            raise InputError('Workers need the loader from a file. Give load="study.py:load".')
        compute_here(measures, studies, load)
        return
    compute_in_workers(submissions, studies, load, log, options)
    if functions := [own for own in measures if isinstance(own, Function)]:
        with forgetting_imports():
            compute_here(functions, studies, import_function(load.file, load.function))


def _describe(study: Study, sheet: Sheet) -> list[str]:
    """Prints how it went, and returns what should stand on the report too."""
    by_cause: dict[str, list[str]] = {}
    for name, outcome in study.left_out.items():
        by_cause.setdefault(outcome.cause, []).append(name)
    notes = []
    for names in by_cause.values():
        outcome = study.left_out[names[0]]
        notes.append(f"Left out {list_names(names)}, which could not be measured ({outcome.message.rstrip('.')}).")
        print(f"error: {notes[-1]}\n{textwrap.indent(outcome.traceback, '    ')}".rstrip(), file=sys.stderr)
    if study.left_out and not any(set(run.outcomes) - set(study.left_out) for run in study.runs.values()):
        raise InputError(f"{sheet.source}: no run that was tried could be loaded. Mend that, or add --keep-going.")
    for name, run in study.runs.items():
        print(describe_run(name, run), file=sys.stderr)
    done = (own for run in study.runs.values() for own in run.outcomes.values() if own.status is Status.DONE)
    return [*notes, *list(dict.fromkeys(own.message for own in done if own.message))[:3]]
