"""The time and memory of `pgdl compare --table` on studies as large as the field's, from a CSV file to the report."""

import itertools
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

_OF_DZIUGAITE = (5, 5, 5, 4, 2)
# The grid, the seeds, the measures and the flags.
STUDIES: list[tuple[Sequence[int], int, int, list[str]]] = [
    ((5, 5, 4, 2), 5, 2, []),
    (_OF_DZIUGAITE, 10, 2, []),
    (_OF_DZIUGAITE, 10, 40, []),
    (_OF_DZIUGAITE, 50, 2, ["--no-luck"]),
    (_OF_DZIUGAITE, 50, 200, ["--no-luck"]),
]
_MEASURED = """
import os, sys
os.environ.update(PGDL_CACHE_DIR="cache", PGDL_STATE_DIR="state")
from pgdl.cli import main
assert main(sys.argv[1:]) == 0
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


def simulated_study(sizes: Sequence[int], seeds: int, measures: int) -> pd.DataFrame:
    """Measures run from strong to useless. Part of each one's error follows the hyperparameters."""
    rng, cells = np.random.default_rng(0), np.repeat(list(itertools.product(*map(range, sizes))), seeds, axis=0)
    effects = (cells - cells.mean(axis=0)) @ np.linspace(0.01, 0.025, len(sizes))
    gaps = (0.3 + effects + rng.normal(0, 0.006, len(cells))).round(4)
    columns = {f"hp.h{index}": column for index, column in enumerate(cells.T)}
    columns |= {
        "seed": np.arange(len(cells)) % seeds,
        "train_acc": np.ones(len(cells)),
        "test_acc": (1 - gaps).round(4),
    }
    for index, error in enumerate(np.geomspace(0.003, 0.1, measures)):
        blind = cells @ rng.normal(size=len(sizes))
        columns[f"complexity.m{index}"] = gaps + error * (blind + rng.normal(size=len(cells)))
    return pd.DataFrame(columns)


def comparisons(scratch: Path) -> Iterator[str]:
    for number, (sizes, seeds, measures, flags) in enumerate(STUDIES):
        folder, study = scratch / f"study_{number}", simulated_study(sizes, seeds, measures)
        folder.mkdir()
        study.to_csv(folder / "runs.csv", index=False)
        command = ["compare", "--table", "runs.csv", "--measures", "complexity.*", "--test-size", "10000", *flags]
        start = time.perf_counter()
        done = subprocess.run([sys.executable, "-c", _MEASURED, *command], cwd=folder, capture_output=True, check=True)
        seconds, peak = time.perf_counter() - start, int(done.stdout.split()[-1]) / 2**20
        report = (folder / "results/report.html").stat().st_size / 2**20
        what = " ".join([f"{len(study):,} runs, {measures} measures", *flags])
        yield f"{what}: {seconds:.0f} s, {peak:.2f} GB at most, and a report of {report:.1f} MB"
