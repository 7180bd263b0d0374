import argparse

from pgdl.cli.arguments import add_scoring_options, request_of, seeds
from pgdl.cli.console import caveats, score_with_spread, table
from pgdl.papers.paper import PUBLISHED, PUBLISHED_JACOBIAN, paper_table
from pgdl_ingestion.options import parse_settings
from pgdl_scoring.formatting import points


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seeds", type=seeds, default=[0, 1, 2], metavar="N", help="seeds 0 to N-1 (default: 3)")
    add_scoring_options(parser)


def run(options: argparse.Namespace) -> int:
    settings = parse_settings(options.set)
    cells, evaluation = paper_table(settings, options.seeds, request_of(options).compare)
    baselines = {row.task: row for task in evaluation.comparisons for row in task.rows if row.verdict == "baseline"}

    low = settings.get("low_quantile", 0.01)
    columns = [
        ["technique", "Jacobian norm", *["Fractal dimension"] * len(cells), "Chance level", "Grid level"],
        ["batches", "", *(cell.settings["batches"] for cell in cells), "", ""],
        ["batch size", "", *(cell.settings["batch_size"] for cell in cells), "", ""],
        ["quantiles", "", *(f"[{low}, {cell.settings['high_quantile']}]" for cell in cells), "", ""],
    ]
    for task in evaluation.tasks:
        base = baselines.get(task.name)
        ends = [points(base.score), points(base.chance_p95), points(base.grid_p95)] if base else ["failed", "", ""]
        columns.append([task.name, ends[0], *(score_with_spread(cell, task.name) for cell in cells), *ends[1:]])
        if task.name in PUBLISHED_JACOBIAN:
            published = (points(own[task.name]) for own in (PUBLISHED_JACOBIAN, *PUBLISHED.values()))
            columns.append(["published", *published, "", ""])
    headers, *rows = zip(*columns, strict=True)
    print("\n" + table(headers, rows))
    spread = f": the mean +- the standard deviation across {len(options.seeds)} seeds" * (len(options.seeds) > 1)
    print(f"\nScores are times 100{spread}.{caveats(evaluation)}")
    return 0 if evaluation.clean else 1
