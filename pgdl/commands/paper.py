import argparse

from pgdl.catalogue import BASELINE, SAMPLE
from pgdl.commands.arguments import add_scoring_options, run_options
from pgdl.commands.sweep import score_with_spread, seeds
from pgdl.console import table
from pgdl.selection import scored_tasks
from pgdl.staging import stage_measure
from pgdl.sweeping import sweep
from pgdl_ingestion.options import parse_settings
from pgdl_scoring.formatting import points
from pgdl_scoring.tables import write_tables

# Table 1 of Alexiev (2020): batches, batch size and the upper quantile, with the scores on each task.
PUBLISHED = {
    (100, 128, 0.3): {"task1_v4": 0.041, "task2_v1": 0.020},
    (100, 128, 0.5): {"task1_v4": 0.026, "task2_v1": 0.018},
    (150, 128, 0.5): {"task1_v4": 0.026, "task2_v1": 0.011},
    (150, 128, 0.3): {"task1_v4": 0.033, "task2_v1": 0.020},
    (100, 96, 0.3): {"task1_v4": 0.027, "task2_v1": 0.020},
}
PUBLISHED_JACOBIAN = {"task1_v4": 0.0094, "task2_v1": 0.031}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seeds", type=seeds, default=[0, 1, 2], metavar="N", help="seeds 0 to N-1 (default: 3)")
    add_scoring_options(parser)


def run(options: argparse.Namespace) -> int:
    submission = stage_measure(SAMPLE, parse_settings(options.set))
    tasks = scored_tasks(options.data, options.task, options.test_size)
    settings = [dict(zip(("batches", "batch_size", "high_quantile"), row, strict=True)) for row in PUBLISHED]
    cells, evaluation = sweep(submission, settings, options.seeds, tasks, options.out, run_options(options))

    low = submission.settings.get("low_quantile", 0.01)
    headers = ["technique", "batches", "batch size", "quantiles"]
    rows = [["Jacobian norm", "", "", ""]]
    rows += [["Fractal dimension", str(batches), str(size), f"[{low}, {high}]"] for batches, size, high in PUBLISHED]
    rows += [["Chance level", "", "", ""], ["Grid level", "", "", ""]]
    baselines = {row.task: row for task in evaluation.comparisons for row in task.rows if row.submission == BASELINE}
    for task in (task.reference.task for task in tasks):
        base = baselines.get(task)
        ends = [points(base.score), points(base.chance_p95), points(base.grid_p95)] if base else ["failed", "", ""]
        columns = {task: [ends[0], *(score_with_spread(cell, task) for cell in cells), *ends[1:]]}
        if task in PUBLISHED_JACOBIAN:
            published = [PUBLISHED_JACOBIAN[task], *(scores[task] for scores in PUBLISHED.values()), None, None]
            columns["published"] = list(map(points, published))
        for header, column in columns.items():
            headers.append(header)
            for row, cell in zip(rows, column, strict=True):
                row.append(cell)
    print("\n" + table(headers, rows))
    spread = f": the mean +- the standard deviation across {len(options.seeds)} seeds" * (len(options.seeds) > 1)
    print(f"\nScores are times 100{spread}.")
    if evaluation.comparisons:
        write_tables(options.out, evaluation.comparisons)
    return 0 if evaluation.clean else 1
