"""Usage: python -m benchmarks.paper_claims [--data DIR] [--task TASK] [--out DIR], after `make paper` with the same."""

import argparse
import itertools
from pathlib import Path

import numpy as np
from scipy.spatial.distance import pdist, squareform
from scipy.stats import spearmanr, ttest_rel

from pgdl.commands.arguments import add_data, path
from pgdl.in_process import start_tensorflow
from pgdl.selection import scored_tasks
from pgdl_ingestion.options import add_task_option
from pgdl_ingestion.tasks import Task
from pgdl_scoring.predictions import read_predictions
from pgdl_scoring.reference import Reference

_RUNS, _BATCHES = 200, 100
_MOST_EXAMPLES = 5000


def zero_counts(task: Task) -> None:
    """A batch has a count of zero if its closest pair with different labels lies beyond the smallest radius."""
    from pgdl_ingestion.worker.dataset import load_dataset
    from pgdl_measures.correlation import pair_distances
    from pgdl_measures.sampling import draw_batches, sample

    inputs, labels = sample(load_dataset(list(task.shards)), _MOST_EXAMPLES, 0)
    distances, differ = squareform(pair_distances(inputs)), squareform(pdist(labels[:, None])) > 0
    rng = np.random.RandomState(0)
    for size in (64, 96, 128):
        first, second = np.triu_indices(size, 1)
        met = 0
        for _ in range(_RUNS):
            batches = draw_batches(rng, len(labels), _BATCHES, size)
            pairs = batches[:, first], batches[:, second]
            apart = distances[pairs]
            met += np.where(differ[pairs], apart, np.inf).min(axis=1).max() > np.quantile(apart, 0.01)
        print(f"  batches of {size}: {met} of {_RUNS} runs meet a count of zero")


def range_and_variance(reference: Reference, out: Path) -> None:
    def by_seed(batches: int, high: float) -> np.ndarray:
        folders = sorted(out.glob(f"fractal_batches={batches}_batch_size=128_high_quantile={high}_seed=*"))
        return np.array([read_predictions(folder, reference) for folder in folders])

    narrow, wide = (np.concatenate([by_seed(100, high), by_seed(150, high)]) for high in (0.3, 0.5))
    test = ttest_rel(*(100 * reference.grid.scores(reference.gaps, values) for values in (wide, narrow)))
    print("  the wider range's score minus the narrower's: {:.2f} to {:.2f} (95%)".format(*test.confidence_interval()))
    values = by_seed(100, 0.3)
    agreement = min(spearmanr(a, b).statistic for a, b in itertools.combinations(values, 2))
    print(f"  M's standard deviation: {values.mean(1).std(ddof=1):.4f} across seeds, ", end="")
    print(f"{values.mean(0).std(ddof=1):.4f} across models; Spearman between seeds {agreement:.2f} or more")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    add_data(parser)
    add_task_option(parser)
    parser.add_argument("--out", type=path, default=Path("results"))
    options = parser.parse_args()
    start_tensorflow()
    for scored in scored_tasks(options.data, options.task):
        assert scored.inputs is not None
        print(scored.reference.task)
        zero_counts(scored.inputs)
        range_and_variance(scored.reference, options.out)
