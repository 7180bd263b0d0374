"""The time for one simulated score, by each of the scorer's ways of counting pairs."""

import itertools
import math
import timeit
from collections.abc import Iterator
from unittest import mock

import numpy as np

from pgdl_scoring import mutual_information
from pgdl_scoring.mutual_information import Grid, MutualInformation
from pgdl_scoring.sampled_pairs import SampledGrid
from pgdl_scoring.sorted_pairs import SortedGrid

_GRIDS = ((3, 2, 1, 2, 2, 2, 2), (2,) * 6 + (3, 3), (4,) * 6, (5,) * 5 + (4, 4))
_MOST_MODELS = {"matrices": 4096, "bit sets": 50_000, "sorting": 50_000, "a sample": 50_000}


def table() -> Iterator[str]:
    for sizes in _GRIDS:
        codes = np.array(list(itertools.product(*map(range, sizes))))
        ways = [way for way, most in _MOST_MODELS.items() if len(codes) <= most]
        times = (f"{way} {1000 * _seconds_per_draw(_counter(way, codes), len(codes)):.3g}" for way in ways)
        yield f"{math.prod(sizes):,} models, in ms: {', '.join(times)}"


def _counter(way: str, codes: np.ndarray) -> MutualInformation:
    with mock.patch.object(mutual_information, "LARGE_TASK", math.inf if way == "matrices" else 0):
        return {"sorting": SortedGrid, "a sample": SampledGrid}.get(way, Grid)(codes)


def _seconds_per_draw(counter: MutualInformation, models: int) -> float:
    rng, draws = np.random.default_rng(0), max(2**17 // models, 2)
    gaps, values = rng.normal(size=models), rng.normal(size=(draws, models))
    return min(timeit.repeat(lambda: counter.scores(gaps, values), number=1, repeat=2)) / draws
