"""The measures' speed on single models, in this process."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any
from unittest import mock

import numpy as np
import tensorflow as tf

from benchmarks.plain_measures import jacobian_like_the_kit
from pgdl.studies.fractal import settings_of
from pgdl.submissions.catalogue import measure_module, sample_modules
from pgdl_ingestion.tasks import Task
from pgdl_ingestion.worker.dataset import load_dataset
from pgdl_ingestion.worker.models import load_model
from pgdl_ingestion.worker.tensorflow_backend import release_memory
from pgdl_measures import network
from pgdl_measures.measures import jacobian
from pgdl_measures.networks.keras import plain

_BATCH = 128
_BARE_BATCHES = 16
_MATRIX_SIDE = 4096
_TRACED = ("jacobian", "boundary_scaling", "dbi_mixup", "mixup_margin", "vpm", "pac_bayes_flatness", "train_error")


def timed(function: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    started = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - started, result


def fractal_against_forward_passes(task: Task, models: Sequence[str]) -> Iterator[str]:
    fractal, dataset = measure_module("fractal"), load_dataset(list(task.shards))
    per_task, probe = timed(fractal.prepare, fractal.TrainingData(dataset), settings_of({})[0])
    fractal.complexity(next(_loaded(task, models)), dataset)
    predictions, mixed = sample_modules()["predictions"], probe.mixed
    ours = bare = tracing = half = 0.0
    unchanged = []
    for model in _loaded(task, models):
        forward = tf.function(partial(model, training=False), autograph=False)
        tracing += timed(forward, mixed[:_BATCH])[0]
        seconds, logits = timed(list, map(forward, tf.split(mixed, len(mixed) // _BATCH)))
        bare += seconds
        ours += timed(fractal.complexity, model, dataset)[0]
        if predictions.hardware_has("bfloat16"):
            seconds, labels = timed(predictions.predict_labels, model, mixed, "bfloat16")
            half += seconds
            unchanged.append(np.mean(labels.numpy() == np.concatenate(logits).argmax(1)))
    yield (
        f"fractal per model: {ours / len(models):.2f} s, {ours / bare:.2f}x its bare forward passes "
        f"({ours / (bare + tracing):.2f}x with their first call, which traces); once per task: {per_task:.1f} s"
    )
    if unchanged:
        yield f"bfloat16: {ours / half:.2f}x faster, with {100 * min(unchanged):.3f}% or more of labels unchanged"


def jacobian_against_the_kit(task: Task, models: Sequence[str]) -> Iterator[str]:
    dataset, ours, kits, floor = load_dataset(list(task.shards)), 0.0, 0.0, 0.0
    batches = [inputs for inputs, _ in dataset.take(528).batch(48)]
    for model in _loaded(task, models):
        (seconds, value), (kit_seconds, kit_value) = (
            timed(f, model, dataset) for f in (jacobian.complexity, jacobian_like_the_kit)
        )
        assert math.isclose(value, kit_value, rel_tol=1e-4)
        ours, kits, floor = ours + seconds, kits + kit_seconds, floor + _seconds_of_passes_by_class(model, batches)
    yield (
        f"jacobian per model: {ours / len(models):.2f} s, {kits / ours:.1f}x faster than the kit's way, "
        f"and {ours / floor:.2f}x one forward pass and one backward pass per class"
    )


def _seconds_of_passes_by_class(model: tf.keras.Model, batches: Sequence[tf.Tensor]) -> float:
    """By Keras's own layers and gradients, once they are traced."""

    @tf.function(autograph=False)
    def passes(inputs: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape(persistent=True) as tape:
            tape.watch(inputs)
            logits = model(inputs, training=False)
        classes = logits.shape[1]
        rows = tf.repeat(tf.eye(classes)[:, None], tf.shape(logits)[0], 1)
        return tf.map_fn(lambda row: tape.gradient(logits, inputs, row)[0], rows, parallel_iterations=1)

    passes(batches[0])
    return timed(list, map(passes, batches))[0]


def shared_traces_against_keras(task: Task, models: Sequence[str]) -> Iterator[str]:
    """What rewriting a model as bare ops gains: one trace per architecture, and folded batch norms."""
    dataset = load_dataset(list(task.shards))

    def seconds(name: str) -> float:
        return sum(timed(measure_module(name).complexity, model, dataset)[0] for model in _loaded(task, models))

    for name in _TRACED:
        measure_module(name).complexity(next(_loaded(task, models)), dataset)  # the work per task
        shared = seconds(name)
        with mock.patch.object(plain, "_is_unaltered", lambda layer: False):
            yield f"{name}: {shared / len(models):.3f} s per model, {seconds(name) / shared:.2f}x faster than by Keras"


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
    probe = fractal.prepare(fractal.TrainingData(dataset), settings_of({})[0])
    fractal.predict_labels(load_model(folder)[0], probe.mixed[:_BATCH])
    seconds["loading"], (model, _) = timed(load_model, folder)
    before = _operations_per_second()
    seconds["passes"], labels = timed(fractal.predict_labels, model, probe.mixed)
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
