import argparse
import shlex
from collections.abc import Sequence
from typing import Any

from pgdl.commands.arguments import add_scoring_options, add_submission, run_options
from pgdl.console import table
from pgdl.evaluation import describe_settings, setting_text
from pgdl.selection import scored_tasks
from pgdl.staging import stage
from pgdl.sweeping import Cell, combinations, sweep
from pgdl_ingestion.files import InputError
from pgdl_ingestion.options import count, parse_settings, parse_value, split_assignment
from pgdl_scoring.formatting import points, probability
from pgdl_scoring.tables import write_tables


def configure(parser: argparse.ArgumentParser) -> None:
    add_submission(parser)
    parser.add_argument("--grid", action="append", default=[], metavar="KEY=A,B,...", help="values to try (repeatable)")
    parser.add_argument("--seeds", type=seeds, default=[], metavar="N", help="seeds 0 to N-1, or a list such as 3,4,5")
    add_scoring_options(parser)


def seeds(text: str) -> list[int]:
    return list(dict.fromkeys(map(int, text.split(",")))) if "," in text else list(range(count(text)))


def run(options: argparse.Namespace) -> int:
    grid = {key: _values(text) for key, text in map(split_assignment, options.grid)}
    fixed = parse_settings(options.set)
    if not grid and not options.seeds:
        raise InputError("There is nothing to sweep. Give --grid KEY=A,B or --seeds N.")
    keys = [*(split_assignment(item)[0] for item in options.grid), *fixed, *(["seed"] if options.seeds else [])]
    if twice := [key for key in keys if keys.count(key) > 1]:
        raise InputError(f"{twice[0]} is given twice among --grid, --set and --seeds. Keep one.")
    submission = stage(options.submission, fixed)
    tasks = scored_tasks(options.data, options.task, options.test_size)
    cells, evaluation = sweep(submission, combinations(grid), options.seeds, tasks, options.out, run_options(options))

    names = [task.reference.task for task in tasks]
    finished = sorted((cell for cell in cells if len(cell.rows) == len(names)), key=lambda cell: -cell.average)
    rows = [
        [
            describe_settings(cell.settings) or "defaults",
            *(score_with_spread(cell, name) for name in names),
            points(cell.average) if len(cell.rows) == len(names) else "",
        ]
        for cell in [*finished, *(cell for cell in cells if len(cell.rows) < len(names))]
    ]
    print("\n" + table(["settings", *names, "average"], rows))
    print(f"\nScores are times 100{', as the mean +- the standard deviation across seeds' if options.seeds else ''}.")
    if finished:
        write_tables(options.out, evaluation.comparisons)
        print(f"This sweep is {len(cells) * max(len(options.seeds), 1)} looks at each task.")
        _print_luck(finished[0], names)
        print(f"\nTo zip the winner:\n  {pack_command(options.submission, {**fixed, **finished[0].settings})}")
    return 0 if evaluation.clean else 1


def score_with_spread(cell: Cell, task: str) -> str:
    if task not in cell.rows:
        return "failed"
    spread = cell.spread(task)
    return points(cell.mean(task)) + ("" if spread is None else f" +- {points(spread)}")


def pack_command(submission: str, settings: dict[str, Any]) -> str:
    assignments = [word for key, value in settings.items() for word in ("--set", f"{key}={setting_text(value)}")]
    named = f"./{submission}" if submission.startswith("-") else submission
    return shlex.join(["pgdl", "pack", named, *assignments, "-o", "submission.zip"])


def _values(text: str) -> list[Any]:
    parsed = parse_value(f"[{text}]")
    values = parsed if isinstance(parsed, list) else [parse_value(item.strip()) for item in text.split(",")]
    if not values:
        raise InputError("--grid needs values. Write KEY=A,B, such as batch_size=96,128.")
    return [value for index, value in enumerate(values) if value not in values[:index]]


def _print_luck(winner: Cell, tasks: Sequence[str]) -> None:
    for task in tasks:
        best = max(winner.rows[task], key=lambda row: row.score)
        print(
            f"{task}: the winner's best run scores {points(best.score)} (chance level {points(best.chance_p95)}, "
            f"grid level {points(best.grid_p95)}); p = {probability(best.corrected_p_value)} "
            f"as the best of k = {best.looks}." + (" It runs backwards." if best.backwards else "")
        )
