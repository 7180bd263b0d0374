"""What a task's score comes to by luck, and what the noise in its gaps leaves to be had."""

import hashlib
import itertools
import math
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial

import numpy as np

from .accuracy import standard_error
from .blind import KINDS, BlindMeasures, luckiest
from .mutual_information import Grid
from .pair_bits import LARGE_TASK
from .reference import Reference

SHUFFLES = 5000
SHUFFLES_PER_LOOK = 200  # keeps the smallest corrected p-value at 0.005 or less
GRID_DRAWS = 20_000  # shared among the kinds of blind measure
NOISE_DRAWS = 500
SIGNIFICANCE = 0.05
_ENTRIES_AT_ONCE = 2**20  # many looks need many draws, which must not all be in memory
_THREADS = min(os.cpu_count() or 1, 8)
_PILOT_DRAWS = 500
_PLAIN = 4  # standard errors between a p-value and its threshold
_EXACT_SHARE = 0.08  # of a large task's draws, from the top: all that the levels and the small p-values need

# Gets a simulation's name, its number of draws, and its scores as they come. pgdl's shows progress, and caches.
Simulator = Callable[[str, int, Iterator[np.ndarray]], np.ndarray]


def simulate(name: str, draws: int, scores: Iterator[np.ndarray]) -> np.ndarray:
    return np.concatenate(list(scores))


class Luck:
    """A task's simulations, each seeded and run once for all the measures that can share it."""

    def __init__(
        self,
        reference: Reference,
        shuffles: int = SHUFFLES,
        looks: int = 1,
        seed: int = 0,
        simulator: Simulator = simulate,
    ) -> None:
        self._reference, self._looks, self._seed, self._simulator = reference, looks, seed, simulator
        self.shuffles = max(shuffles, SHUFFLES_PER_LOOK * looks)
        self.grid_draws = max(
            shuffles * GRID_DRAWS // SHUFFLES // len(KINDS), SHUFFLES_PER_LOOK * looks
        )  # of each kind
        self._by_ties: dict[bytes, np.ndarray] = {}

    def shuffled_scores(self, values: np.ndarray) -> np.ndarray:
        """The scores of `values` dealt to the models at random. Only their ties matter, not their size."""
        ranks = np.sort(np.unique(values, return_inverse=True)[1])
        if ranks.tobytes() not in self._by_ties:
            rng = self._rng(0)
            self._by_ties[ranks.tobytes()] = self._scores(
                ranks, self.shuffles, lambda draws: rng.permuted(np.tile(ranks, (draws, 1)), axis=1), stream=0
            )
        return self._by_ties[ranks.tobytes()]

    @cached_property
    def grid_scores(self) -> np.ndarray:
        """The scores of measures that move with the hyperparameters at random and know nothing of the gaps."""
        scores = self._first_blind_scores
        if further := self.grid_draws - len(scores) // len(KINDS):
            scores = np.concatenate([scores, self._blind_scores(further, stream=3)])
        return luckiest(scores)

    def grid_scores_for(self, scores: Sequence[float]) -> np.ndarray:
        """On a large task, only as many draws as shuffles, if those leave no doubt whether each score clears them."""
        first = luckiest(self._first_blind_scores)
        for score, threshold in itertools.product(scores, (SIGNIFICANCE, _per_look(self._looks))):
            if abs(p_value(score, first) - threshold) < _PLAIN * standard_error(threshold, len(first)):
                return self.grid_scores
        return first

    @cached_property
    def _first_blind_scores(self) -> np.ndarray:
        is_large = len(self._reference.gaps) > LARGE_TASK
        return self._blind_scores(math.ceil(self.shuffles / len(KINDS)) if is_large else self.grid_draws, stream=1)

    def _blind_scores(self, of_each: int, stream: int) -> np.ndarray:
        codes, positions = self._reference.codes, self._reference.positions
        places = codes if positions is None else positions
        draw = BlindMeasures(self._rng(stream), codes, places).draw
        return self._scores(places, min(of_each, self.grid_draws) * len(KINDS), draw, stream, len(KINDS))

    @cached_property
    def perturbed_gaps(self) -> np.ndarray | None:
        """[draws, models]: the gaps as other test sets of this size might have measured them."""
        reference = self._reference
        if reference.test_size is None:
            return None
        errors = standard_error(reference.test_accuracy, reference.test_size)
        return reference.gaps + errors * self._rng(2).standard_normal((NOISE_DRAWS, len(errors)))

    @cached_property
    def noise_ceiling(self) -> float | None:
        if self.perturbed_gaps is None:
            return None
        return float(self._spread(partial(self._reference.scorer.scores, self._reference.gaps)).mean())

    def redrawn_scores(self, values: np.ndarray) -> np.ndarray:
        """[draws]: the scores of `values` on the perturbed gaps."""
        return self._spread(partial(self._reference.scorer.scores, values=values))

    def _spread(self, score: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        gaps = self.perturbed_gaps
        assert gaps is not None
        return _in_threads(score, gaps) if gaps.shape[1] > LARGE_TASK else score(gaps)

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
    gaps, scorer = reference.gaps, reference.scorer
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
    return float(1 + np.sum(null_scores >= score - 1e-12)) / (1 + len(null_scores))


def best_of(p: float, looks: int) -> float:
    """The chance that the best of this many independent tries does as well."""
    return 1 - (1 - p) ** looks


def corrected_level(null_scores: np.ndarray, looks: int) -> float:
    """The score above which the p-value of the best of this many tries is significant."""
    rank = math.ceil(_per_look(looks) * (1 + len(null_scores))) - 1
    return float(np.sort(null_scores)[-rank]) if rank > 0 else 1.0


def _per_look(looks: int) -> float:
    return 1 - (1 - SIGNIFICANCE) ** (1 / looks)
