"""What a task's score comes to by luck, and what the noise in its gaps leaves to be had."""

import hashlib
import itertools
import math
import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial

import numpy as np

from .blind import KINDS, BlindMeasures
from .mutual_information import Grid
from .pair_bits import LARGE_TASK
from .reference import Reference
from .sequential import Simulation, count_as_high

SHUFFLES = 5000
SHUFFLES_PER_LOOK = 200  # keeps the smallest corrected p-value at 0.005 or less
NO_LUCK = 0  # in place of a number of shuffles: simulate nothing
GRID_DRAWS = 20_000  # shared among the kinds of blind measure
NOISE_DRAWS = 500
SIGNIFICANCE = 0.05
_ENTRIES_AT_ONCE = 2**20  # many looks need many draws, which must not all be in memory
_THREADS = min(os.cpu_count() or 1, 8)
_PILOT_DRAWS = 500
_FIRST_DRAWS, _FIRST_DRAWS_PER_LOOK = 1000, 100  # on a large task: enough to settle a score that no draw reaches
_FEW_TIES = 0.001  # of a large task's pairs. Measures with fewer share their shuffles
_SAMPLED_NOISE_DRAWS = 200
_STREAMS = 3  # of random numbers, for each stage: shuffles, blind measures and noise
_EXACT_SHARE = 0.08  # of a large task's draws, from the top: all that the levels and the small p-values need

# Gets a simulation's name, its number of draws, and its scores as they come. pgdl's shows progress, and caches.
Simulator = Callable[[str, int, Iterator[np.ndarray]], np.ndarray]


def simulate(name: str, draws: int, scores: Iterator[np.ndarray]) -> np.ndarray:
    return np.concatenate(list(scores))


class Luck:
    """A task's simulations, each seeded and run once for all the measures that can share it.

    `shuffles` is the least number. Without it, a large task gets only as many as its verdicts need.
    """

    def __init__(
        self,
        reference: Reference,
        shuffles: int | None = None,
        looks: int = 1,
        seed: int = 0,
        simulator: Simulator = simulate,
    ) -> None:
        self._reference, self._looks, self._seed, self._simulator = reference, looks, seed, simulator
        self._is_large, self._least = len(reference.gaps) > LARGE_TASK, shuffles
        self.shuffles = max(shuffles or SHUFFLES, SHUFFLES_PER_LOOK * looks)
        # Of each kind.
        self.grid_draws = max((shuffles or SHUFFLES) * GRID_DRAWS // SHUFFLES // len(KINDS), SHUFFLES_PER_LOOK * looks)
        self._by_ties: dict[bytes, Simulation] = {}

    def nulls_for(self, measures: Sequence[tuple[np.ndarray, float]]) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each pair of values and their score: as many shuffled and grid scores as settle all the verdicts."""
        shuffling = [self.shuffling(values) for values, _ in measures]
        thresholds = SIGNIFICANCE, _per_look(self._looks)
        scores: dict[Simulation, list[float]] = defaultdict(list)
        for simulation, (_, score) in zip(shuffling, measures, strict=True):
            scores[simulation].append(score)
            scores[self.blind].append(score)
        nulls = {simulation: simulation.enough_for(own, thresholds) for simulation, own in scores.items()}
        return [(nulls[simulation], nulls[self.blind]) for simulation in shuffling]

    def shuffling(self, values: np.ndarray) -> Simulation:
        """Of `values` dealt to the models at random. Only their ties matter, not their size."""
        ties = np.unique(values, return_counts=True)[1]
        is_nearly_untied = self._is_large and np.sum(ties * (ties - 1)) < _FEW_TIES * len(values) ** 2
        ranks = np.arange(len(values)) if is_nearly_untied else np.repeat(np.arange(len(ties)), ties)

        def draw(stage: int, count: int) -> np.ndarray:
            rng = self._rng(stream := _STREAMS * stage)
            return self._scores(ranks, count, lambda draws: rng.permuted(np.tile(ranks, (draws, 1)), axis=1), stream)

        return self._by_ties.setdefault(ranks.tobytes(), self._in_stages(self._least, self.shuffles, draw))

    @cached_property
    def blind(self) -> Simulation:
        """Of measures that move with the hyperparameters at random, and know nothing of the gaps."""

        def draw(stage: int, count: int) -> np.ndarray:
            return self._blind_scores(count, _STREAMS * stage + 1)

        return self._in_stages(self._least and self._least // len(KINDS), self.grid_draws, draw, len(KINDS))

    def _in_stages(self, least: int | None, most: int, draw: Callable[..., np.ndarray], kinds: int = 1) -> Simulation:
        first = max(least or _FIRST_DRAWS, _FIRST_DRAWS_PER_LOOK * self._looks) if self._is_large else most
        return Simulation(first, most, draw, kinds)

    def _blind_scores(self, of_each: int, stream: int) -> np.ndarray:
        codes, positions = self._reference.codes, self._reference.positions
        places = codes if positions is None else positions
        draw = BlindMeasures(self._rng(stream), codes, places).draw
        return self._scores(places, of_each * len(KINDS), draw, stream, len(KINDS))

    @cached_property
    def perturbed_gaps(self) -> np.ndarray | None:
        """[draws, models]: the gaps as other test sets of this size might have measured them."""
        reference = self._reference
        if (errors := reference.gap_errors) is None:
            return None
        draws = _SAMPLED_NOISE_DRAWS if reference.is_sampled else NOISE_DRAWS
        return reference.gaps + errors * self._rng(2).standard_normal((draws, len(errors)))

    @cached_property
    def noise_ceiling(self) -> float | None:
        if self.perturbed_gaps is None:
            return None
        return float(self._spread(partial(self._reference.estimator.scores, self._reference.gaps)).mean())

    def redrawn_scores(self, values: np.ndarray) -> np.ndarray:
        """[draws]: the scores of `values` on the perturbed gaps."""
        return self._spread(partial(self._reference.estimator.scores, values=values))

    def _spread(self, score: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        gaps = self.perturbed_gaps
        assert gaps is not None
        return _in_threads(score, gaps) if self._is_large else score(gaps)

    def _scores(
        self, source: np.ndarray, draws: int, draw: Callable[[int], np.ndarray], stream: int, kinds: int = 1
    ) -> np.ndarray:
        """`source` and `stream` are what `draw` makes its values from."""
        reference = self._reference
        arrays = (np.ascontiguousarray(array, float) for array in (reference.gaps, reference.codes, source))
        name = hashlib.sha256(
            repr((reference.statistic, self._seed, stream, draws, source.shape)).encode() + b"".join(map(bytes, arrays))
        )
        return self._simulator(name.hexdigest(), draws, _null_scores(reference, draws, draw, kinds))

    def _rng(self, stream: int) -> np.random.Generator:
        return np.random.default_rng([self._seed, stream])


def _null_scores(
    reference: Reference, draws: int, draw: Callable[[int], np.ndarray], kinds: int
) -> Iterator[np.ndarray]:
    """`draw` takes its kinds of measure in turn."""
    gaps, scorer = reference.gaps, reference.estimator
    step = kinds * (2 * _ENTRIES_AT_ONCE // len(gaps) // kinds)
    if len(gaps) <= LARGE_TASK:
        yield from (scorer.scores(gaps, draw(min(step, draws - start))) for start in range(0, draws, step))
        return

    # Far from the top, an exact score changes no answer. There the first draws' scores stand in for the later ones'.
    score, done, stand_ins = partial(scorer.scores, gaps), 0, []
    if isinstance(scorer, Grid):
        done = min(_PILOT_DRAWS // kinds * kinds, draws)
        by_choice = _in_threads(partial(scorer.scores_by_choice, gaps), draw(done))
        yield (pilot := by_choice.min(axis=1))
        floor = np.quantile(pilot, 1 - _EXACT_SHARE, method="lower")
        score = partial(scorer.scores_above, gaps, floor=floor, order=scorer.quickest_order(by_choice < floor))
        stand_ins = [itertools.cycle(own[own < floor].tolist() or [0.0]) for own in pilot.reshape(-1, kinds).T]
    for start in range(done, draws, step):
        scores = _in_threads(score, draw(min(step, draws - start)))
        for own, low in zip(scores.reshape(-1, kinds).T, stand_ins, strict=False):
            own[np.isnan(own)] = list(itertools.islice(low, np.isnan(own).sum()))
        yield scores


def _in_threads(function: Callable[[np.ndarray], np.ndarray], rows: np.ndarray) -> np.ndarray:
    with ThreadPoolExecutor(_THREADS) as threads:
        return np.concatenate(list(threads.map(function, np.array_split(rows, min(_THREADS, len(rows))))))


def level(null_scores: np.ndarray) -> float:
    return float(np.quantile(null_scores, 0.95))


def p_value(score: float, null_scores: np.ndarray) -> float:
    """Counts the observed score among the draws, so it is never 0."""
    return (1 + count_as_high(score, null_scores)) / (1 + len(null_scores))


def best_of(p: float, looks: int) -> float:
    """The chance that the best of this many independent tries does as well."""
    return 1 - (1 - p) ** looks


def corrected_level(null_scores: np.ndarray, looks: int) -> float:
    """The score above which the p-value of the best of this many tries is significant."""
    rank = math.ceil(_per_look(looks) * (1 + len(null_scores))) - 1
    return float(np.sort(null_scores)[-rank]) if rank > 0 else 1.0


def _per_look(looks: int) -> float:
    return 1 - (1 - SIGNIFICANCE) ** (1 / looks)
