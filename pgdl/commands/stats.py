import argparse
import tempfile
from pathlib import Path

import numpy as np

from pgdl import figures, textbook
from pgdl.commands.arguments import add_data, path
from pgdl.running import RunOptions, run_submission
from pgdl.selection import input_tasks
from pgdl.staging import stage_measure
from pgdl_ingestion.options import add_task_option, count
from pgdl_scoring.accuracy import clt_radius, hoeffding_radius, interval
from pgdl_scoring.sample_size import count_records

_COIN_FLIP_EXAMPLES = 1000


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Every question is answered; what you leave out keeps the textbook's value."
    parser.add_argument("--precision", type=_share, default=0.01, help="the wanted half-width (default: 0.01)")
    parser.add_argument("--confidence", type=_share, default=0.95, help="default: 0.95")
    parser.add_argument(
        "--accuracy", type=_accuracy, default=0.5, help="a test accuracy (default: 0.5, the worst case)"
    )
    parser.add_argument("--test-size", type=count, default=1000, metavar="N", help="default: 1000")
    parser.add_argument("--tries", "-k", type=count, default=10_000, metavar="K", help="models tried (default: 10000)")
    parser.add_argument("--inputs", type=count, default=3072, metavar="D", help="of a linear model (default: 3072)")
    parser.add_argument("--train-size", type=count, default=50_000, metavar="N", help="default: 50000")
    add_data(parser)
    add_task_option(parser)
    parser.add_argument("-o", "--output", type=path, default=Path("results/stats.png"), metavar="FILE")


def _accuracy(text: str) -> float:
    if not 0 <= float(text) <= 1:
        raise argparse.ArgumentTypeError("give a share from 0 to 1, such as 0.95")
    return float(text)


def _share(text: str) -> float:
    if not 1e-9 <= float(text) < 1:
        raise argparse.ArgumentTypeError("give a share between 0 and 1, such as 0.95")
    return float(text)


def run(options: argparse.Namespace) -> int:
    accuracy, size, confidence, tries = options.accuracy, options.test_size, options.confidence, options.tries
    print(
        f"Test examples needed for +-{options.precision:g} at {100 * confidence:g}%, near an accuracy of {accuracy:g}"
    )
    for rule, needed in textbook.sizes_for_precision(options.precision, confidence, accuracy).items():
        if confidence == 0.95 or rule != "two standard deviations":
            print(f"  {rule}: {needed:,}")

    print(f"\n{100 * confidence:g}% interval around an accuracy of {accuracy:g} on {size:,} examples")
    radii = {
        "central limit theorem": clt_radius(accuracy, size, confidence),
        "Hoeffding": hoeffding_radius(size, confidence),
    }
    for rule, radius in radii.items():
        print("  {}: {:.4f} to {:.4f}".format(rule, *interval(accuracy, radius)))

    best = textbook.expected_best(tries, size, accuracy)
    print(f"\nThe best of {tries:,} independent models with a true accuracy of {accuracy:g}, on {size:,} examples")
    print(f"  expected: {best:.4f}, of which {best - accuracy:.4f} is luck")
    print(f"  Hoeffding's bound on that luck: {textbook.luck_bound(tries, size):.4f}")

    print(f"\nVC bound on the gap at {100 * confidence:g}%, with its constant taken as 1 (above 1 it says nothing)")
    linear = textbook.vc_bound(options.inputs + 1, options.train_size, confidence)
    print(f"  a linear model of {options.inputs:,} inputs, on {options.train_size:,} training examples: {linear:.4f}")
    succeeded = _print_network_bounds(options)

    rng = np.random.default_rng(0)
    law, flips = textbook.simulate_root_law(rng), textbook.simulate_best_of(rng, test_size=_COIN_FLIP_EXAMPLES)
    figures.save(figures.simulations(law, flips, _COIN_FLIP_EXAMPLES), options.output)
    print(f"\nSimulations, drawn in {options.output}")
    print(
        "  log-log slopes against the test size: " + ", ".join(f"{name} {law.slope(name):.2f}" for name in law.curves)
    )
    print(f"  the best of {flips.shape[1]:,} coin flips on {_COIN_FLIP_EXAMPLES:,} examples: {flips[:, -1].mean():.3f}")
    return 0 if succeeded else 1


def _print_network_bounds(options: argparse.Namespace) -> bool:
    if not options.task and not options.data:
        print("  for a task's networks, give --task or --data")
        return True
    with tempfile.TemporaryDirectory() as out:
        tasks = input_tasks(options.data, options.task)
        runs = run_submission(stage_measure("vc_dimension"), tasks, Path(out), RunOptions())
    for run in runs:
        if run.complete:
            examples = sum(map(count_records, run.task.shards))
            bounds = [
                textbook.vc_bound(float(size), examples, options.confidence) for size in run.predictions().values()
            ]
            span = f"{min(bounds):.1f} to {max(bounds):.1f}"
            print(f"  the networks of {run.task.name}, on {examples:,} training examples: {span}")
    return all(run.complete for run in runs)
