"""The top eigenvalue and the trace of the loss's Hessian in the weights (Yao et al., arXiv 1912.07145)."""

from __future__ import annotations

import math
from itertools import islice
from typing import Any, Callable, Iterator, Sequence

import numpy as np
from scipy.linalg import eigh_tridiagonal
from scipy.special import softmax

from pgdl_measures import Unsupported, opened
from pgdl_measures.data.rows import rows_of
from pgdl_measures.networks.base import NO_SECOND_DERIVATIVES
from pgdl_measures.sampling import require, stored_sample

_MOST_STEPS, _KEPT_VECTORS = 200, 8
_FIRST_PROBES, _MOST_PROBES = 32, 100_000
_MOST_FACTORS, _BYTES_OF_FACTORS = 64, 2**28
_NEGLIGIBLE = 0.02  # of the tolerance


def complexity(
    model: Any, dataset: Any, examples: int = 1024, tolerance: float = 0.03, seed: int = 0
) -> dict[str, float]:
    require(0 < tolerance < 1, "tolerance must be between 0 and 1")
    network, training = opened(model, dataset)
    loss, rng = network.loss(), np.random.RandomState(seed)
    inputs, labels = stored_sample(training, examples, seed)
    # Signs go to the weights in order of size, so they do not depend on how a framework lays them out.
    ranks = np.argsort(np.argsort(loss.weights, kind="stable"))

    def signs() -> np.ndarray:
        return np.unpackbits(np.frombuffer(rng.bytes(len(ranks) // 8 + 1), np.uint8))[ranks] * np.float32(2) - 1

    def hessian(rows: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        times = loss.hessian(rows_of(inputs, rows), labels[rows])
        return lambda vector: times(vector).astype(float) * len(rows) / len(labels)

    def deflated(vector: np.ndarray) -> np.ndarray:
        return vector - sum(own * _dot(own, vector) for own in basis)  # the trace along those is known

    def factor(rows: np.ndarray) -> np.ndarray:
        """Its outer square is most of one example's Hessian, so it makes a control variate whose mean is exact."""
        gradient = loss.with_gradient(rows_of(inputs, rows), labels[rows], loss.weights)[1]
        return deflated((gradient * np.sqrt((1 / doubt[rows] - 1) / len(labels))).astype(np.float32))

    def probes(rows: np.ndarray) -> Iterator[float]:
        times = hessian(rows)
        while True:
            vector = deflated(signs())
            yield _dot(vector, times(vector)) - sum(_dot(factors[row], vector) ** 2 for row in rows if row in factors)

    with network.in_use():
        start, chances = signs(), softmax(network.logits(inputs).astype(float), 1)
        doubt = np.clip(np.sum(chances * (np.arange(chances.shape[1]) != labels[:, None]), 1), 1e-100, 1)  # 1 - p
        order, sizes = _that_matter(doubt, lambda rows: np.abs(hessian(rows)(start)).sum(), tolerance)
        top, basis, known = _lanczos(hessian(order), start, tolerance / 3)
        undecided = order[np.argsort((doubt * (doubt - 1))[order], kind="stable")[:_MOST_FACTORS]]
        factors = {row: factor(np.array([row])) for row in undecided[: _BYTES_OF_FACTORS // start.nbytes]}
        known += sum(_dot(own, own) for own in factors.values())
        batches = np.split(order, [cut for cut in (4, 12, 32, *range(64, len(order), 64)) if cut < len(order)])
        needs = np.array([np.sqrt(np.mean(sizes[rows] ** 2)) for rows in batches])  # of probes, by Neyman's allocation
        trace = _hutchinson(probes, batches, needs / needs.sum(), known, top, tolerance)
    return {"top_eigenvalue": top, "trace": trace}


def _that_matter(doubt: np.ndarray, curvature: Callable[[Any], float], tolerance: float) -> tuple[Any, np.ndarray]:
    """Those examples, and a guess at each one's curvature. It goes with the doubt, unless the surest show otherwise."""
    order = np.argsort(-doubt, kind="stable")
    kept, rest = np.split(order, [1 + np.sum(np.cumsum(doubt[order]) < (1 - _NEGLIGIBLE * tolerance) * doubt.sum())])
    if len(rest) and curvature(rest) > curvature(kept) * tolerance / 3:
        return np.arange(len(doubt)), np.ones_like(doubt)
    return kept, doubt


def _lanczos(times: Callable[[Any], np.ndarray], start: np.ndarray, tolerance: float) -> tuple[float, list[Any], float]:
    """Also its first vectors, and the trace along them. SciPy's `eigsh` hides those, and makes twenty products."""
    vector, previous = start.astype(float) / math.sqrt(len(start)), np.zeros(1)
    basis, diagonal, beside = [], [], [0.0]
    for step in range(_MOST_STEPS):
        basis += [np.float32(vector)] * (step < _KEPT_VECTORS)
        product = times(vector)
        diagonal.append(_dot(product, vector))
        # The Hessian is symmetric, unless the framework has passed over a step that it cannot differentiate twice.
        if abs(_dot(product, previous) - beside[-1]) > 0.01 * beside[-1] + 1e-5 * abs(diagonal[-1]):
            raise Unsupported(NO_SECOND_DERIVATIVES)
        product -= diagonal[-1] * vector + beside[-1] * previous
        beside.append(math.sqrt(_dot(product, product)))
        require(math.isfinite(beside[-1]), "the Hessian is not finite. Check whether the model's training diverged")
        values, vectors = eigh_tridiagonal(diagonal, beside[1:-1])
        if beside[-1] * abs(vectors[-1, -1]) <= tolerance * np.abs(values).max():
            return float(values[-1]), basis, sum(diagonal[:_KEPT_VECTORS])
        vector, previous = product / beside[-1], vector
    raise ValueError(f"the top eigenvalue has not settled in {_MOST_STEPS} steps. Give a larger tolerance")


def _dot(one: np.ndarray, other: np.ndarray) -> float:
    """Without BLAS, whose idle threads would take the cores from the framework's."""
    return float(np.sum(one * other))


def _hutchinson(
    probes: Callable[[Any], Any], batches: Sequence[Any], shares: Any, known: float, top: float, tolerance: float
) -> float:
    """Until the standard error is within the tolerance of the trace, or of the top eigenvalue if that is larger."""
    found: list[list[float]] = [[] for _ in batches]
    count = float(_FIRST_PROBES)
    while True:
        for batch, share, own in zip(batches, shares, found):
            own += islice(probes(batch), math.ceil(count * share) - len(own))
        trace = float(known + sum(map(np.mean, found)))
        error = math.sqrt(sum(np.var(own, ddof=1) / len(own) if own[1:] else own[0] ** 2 for own in found))
        allowed = tolerance * max(abs(trace), top)
        require(allowed > 1e-36, "the Hessian underflows, as the logits are huge. Scale the inputs as in training")
        if error <= allowed:
            return trace
        is_in_reach = count * error**2 < _MOST_PROBES * allowed**2
        require(is_in_reach, f"the trace would take over {_MOST_PROBES:,} probes to settle. Give a larger tolerance")
        count *= 1.25
