"""The measures' speed on single models, in this process."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

from benchmarks.plain_measures import jacobian_like_the_kit
from pgdl.submissions.catalogue import measure_module
from pgdl_ingestion.tasks import Task
from pgdl_ingestion.worker.dataset import load_dataset
from pgdl_ingestion.worker.memory import release_memory
from pgdl_ingestion.worker.models import load_model
from pgdl_measures import network, precision
from pgdl_measures.measures import jacobian

_BATCH = 128
_BARE_BATCHES = 16
_MATRIX_SIDE = 4096
_FRACTAL_DEFAULTS = (0.01, 0.3, 10, "log", "dataset"), "euclidean", 1.0, 0


def timed(function: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    started = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - started, result


def fractal_against_forward_passes(task: Task, models: Sequence[str]) -> Iterator[str]:
    fractal, dataset = measure_module("fractal"), load_dataset(list(task.shards))
    mixed = fractal.prepare(dataset, 100, _BATCH, *_FRACTAL_DEFAULTS).mixed
    ours = bare = tracing = half = 0.0
    unchanged = []
    for model in _loaded(task, models):
        forward = tf.function(partial(model, training=False), autograph=False)
        tracing += timed(forward, mixed[:_BATCH])[0]
        seconds, logits = timed(list, map(forward, tf.split(mixed, len(mixed) // _BATCH)))
        bare += seconds
        ours += timed(fractal.complexity, model, dataset)[0]
        if precision.hardware_has("bfloat16"):
            seconds, labels = timed(precision.predict_labels, model, mixed, "bfloat16")
            half += seconds
            unchanged.append(np.mean(labels.numpy() == np.concatenate(logits).argmax(1)))
    yield (
        f"fractal per model: {ours / len(models):.2f} s, {ours / bare:.2f}x its bare forward passes "
        f"({ours / (bare + tracing):.2f}x with their first call, which traces)"
    )
    if unchanged:
        yield f"bfloat16: {ours / half:.2f}x faster, with {100 * min(unchanged):.3f}% or more of labels unchanged"


def jacobian_against_the_kit(task: Task, models: Sequence[str]) -> Iterator[str]:
    dataset, ours, kits = load_dataset(list(task.shards)), 0.0, 0.0
    for model in _loaded(task, models):
        (seconds, value), (kit_seconds, kit_value) = (
            timed(f, model, dataset) for f in (jacobian.complexity, jacobian_like_the_kit)
        )
        assert math.isclose(value, kit_value, rel_tol=1e-4)
        ours, kits = ours + seconds, kits + kit_seconds
    yield f"jacobian per model: {ours / len(models):.2f} s, {kits / ours:.1f}x faster than the kit's way"


def against_bare_passes(task: Task) -> Iterator[str]:
    """On a second model, loading included. The passes are timed before and after, as the machine's speed varies."""
    dataset, folder = load_dataset(list(task.shards)), task.folder / task.models[0]
    model, inputs = load_model(folder)[0], tf.constant(next(dataset.batch(_BATCH).as_numpy_iterator())[0])
    forward = tf.function(partial(model, training=False), autograph=False)
    classes = forward(inputs).shape[-1]

    def seconds_per_pass() -> float:
        forward(inputs)
        return timed(list, map(forward, [inputs] * _BARE_BATCHES))[0] / (_BARE_BATCHES * _BATCH)

    def second_model(complexity: Callable[..., float]) -> None:
        release_memory()
        complexity(load_model(folder)[0], dataset)

    for name, passes in (("fractal", 12_800), ("jacobian", 528 * (classes + 1)), ("boundary_scaling", 25_600)):
        complexity = measure_module(name).complexity
        complexity(model, dataset)
        before, seconds, after = seconds_per_pass(), timed(second_model, complexity)[0], seconds_per_pass()
        yield f"{name}: {seconds:.1f} s, {2 * seconds / (passes * (before + after)):.2f}x {passes:,} bare passes"


def fractal_profile(task: Task) -> Iterator[str]:
    """Where a second model's time goes, and how near its passes come to what the processor can do."""
    fractal, dataset = measure_module("fractal"), load_dataset(list(task.shards))
    folder, seconds = task.folder / task.models[0], {}
    probe = fractal.prepare(dataset, 100, _BATCH, *_FRACTAL_DEFAULTS)
    precision.predict_labels(load_model(folder)[0], probe.mixed[:_BATCH])
    seconds["loading"], (model, _) = timed(load_model, folder)
    before = _operations_per_second()
    seconds["passes"], labels = timed(precision.predict_labels, model, probe.mixed)
    limit = (before + _operations_per_second()) / 2
    seconds["counting pairs"] = timed(fractal.pair_counts, probe.mixed_pairs, labels)[0]
    yield "fractal: " + ", ".join(f"{part} {spent / sum(seconds.values()):.1%}" for part, spent in seconds.items())

    outputs = network.activations(model, probe.mixed[:1])[1:]
    operations = len(probe.mixed) * sum(
        2 * math.prod(layer.kernel.shape) * math.prod(output.shape[1:-1])
        for layer, output in zip(network.hidden_layers(model), outputs, strict=True)
        if hasattr(layer, "kernel")
    )
    rate = operations / seconds["passes"]
    yield f"its passes: {rate / 1e9:.0f} GFLOP/s, {rate / limit:.0%} of the rate of a large product of matrices"


def _operations_per_second() -> float:
    matrix = tf.ones([_MATRIX_SIDE] * 2)
    tf.matmul(matrix, matrix)
    return 2 * _MATRIX_SIDE**3 / timed(tf.matmul, matrix, matrix)[0]


def _loaded(task: Task, models: Sequence[str]) -> Iterator[tf.keras.Model]:
    for name in models:
        release_memory()  # as the worker does between models
        yield load_model(task.folder / name)[0]
