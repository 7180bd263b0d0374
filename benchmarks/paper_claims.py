"""Usage: python -m benchmarks.paper_claims [--data DIR] [--task TASK] [--out DIR], after `make paper` with 2+ seeds."""

import itertools
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from scipy.spatial.distance import pdist, squareform
from scipy.stats import spearmanr, ttest_rel

from benchmarks.study import tasks_and_output
from pgdl_ingestion.tasks import Task
from pgdl_scoring.predictions import read_predictions
from pgdl_scoring.reference import Reference

_RUNS, _BATCHES = 200, 100
_MOST_EXAMPLES = 5000


def zero_counts(task: Task) -> None:
    """A batch has a count of zero if its closest pair with different labels lies beyond the smallest radius."""
    from pgdl_ingestion.worker.dataset import load_dataset
    from pgdl_measures.sampling import draw_batches, sample

    inputs, labels = sample(load_dataset(list(task.shards)), _MOST_EXAMPLES, 0)
    distances, differ = squareform(pdist(inputs.reshape(len(inputs), -1))), squareform(pdist(labels[:, None])) > 0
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
    def read(folders: Iterable[Path]) -> np.ndarray:
        return np.array([read_predictions(folder, reference) for folder in folders])

    wide = sorted(out.glob("fractal_*_high_quantile=0.5_seed=*"))
    narrow = [folder.with_name(folder.name.replace("quantile=0.5", "quantile=0.3")) for folder in wide]
    test = ttest_rel(*(100 * reference.grid.scores(reference.gaps, read(folders)) for folders in (wide, narrow)))
    print("  the wider range's score minus the narrower's: {:.2f} to {:.2f} (95%)".format(*test.confidence_interval()))
    values = read(out.glob("fractal_batches=100_batch_size=128_high_quantile=0.3_seed=*"))
    agreement = min(spearmanr(a, b).statistic for a, b in itertools.combinations(values, 2))
    print(f"  M's standard deviation: {values.mean(1).std(ddof=1):.4f} across seeds, ", end="")
    print(f"{values.mean(0).std(ddof=1):.4f} across models; Spearman between seeds {agreement:.2f} or more")


if __name__ == "__main__":
    tasks, out = tasks_and_output(__doc__)
    for scored in tasks:
        assert scored.inputs is not None
        print(scored.reference.task)
        zero_counts(scored.inputs)
        range_and_variance(scored.reference, out)
