"""Comparisons on large tasks, and scoring after many looks, against an earlier version of pgdl."""

import itertools
import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.release import run_python, unpack_release
from pgdl.resources import SHIPPED
from pgdl.tasks.writing import model_configs
from pgdl_ingestion.files import write_json

GRIDS = {576: (2, 2, 2, 2, 2, 2, 3, 3), 4096: (4, 4, 4, 4, 4, 4)}

_AFTER_LOOKS = """
import time, numpy as np, pgdl
rng, seconds = np.random.default_rng(0), []
for _ in range(5100):
    start = time.perf_counter()
    pgdl.score(dict(enumerate(rng.normal(size=32))))
    seconds.append(time.perf_counter() - start)
print(np.median(seconds[-100:]) / np.median(seconds[:100]))
"""


def comparisons(scratch: Path) -> Iterator[str]:
    release = unpack_release(scratch)
    compare = ("-m", "pgdl", "compare", "strong", "weak", "--data", ".", "--baseline", "weak")
    for models, sizes in GRIDS.items():
        folder = _write_study(scratch / str(models), sizes)
        first, again = (run_python(folder, SHIPPED, *compare)[0] for _ in range(2))
        before = run_python(folder, release, *compare)[0]
        against = f"{first / before:.2f}x the release's {before:.1f} s"
        yield f"compare on {models} models: {first:.1f} s, {against}; again {again:.1f} s"
    ratio = float(run_python(scratch, SHIPPED, "-c", _AFTER_LOOKS)[1])
    yield f"pgdl.score after 5,000 looks: {ratio:.2f}x the time after none"


def _write_study(folder: Path, sizes: tuple[int, ...]) -> Path:
    rng, cells = np.random.default_rng(0), np.array(list(itertools.product(*map(range, sizes))))
    gaps = 0.2 + cells @ rng.normal(0, 0.008, len(sizes)) + rng.normal(0, 0.005, math.prod(sizes))
    runs = {
        number: (
            {f"h{i}": value for i, value in enumerate(cell)},
            {"train_acc": 1, "test_acc": 1 - gap, "test_size": 10_000},
        )
        for number, (cell, gap) in enumerate(zip(cells.tolist(), gaps.tolist(), strict=True))
    }
    write_json(folder / "reference_data/large/model_configs.json", model_configs(runs))
    for name, noise in (("strong", 0.005), ("weak", 0.05)):
        write_json(folder / name / "large.predict", dict(enumerate((gaps + rng.normal(0, noise, len(gaps))).tolist())))
    return folder
