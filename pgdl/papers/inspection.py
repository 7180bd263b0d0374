"""The fractal measure's intermediate results for one model."""

import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np

from pgdl.submissions.catalogue import SAMPLE, measure_module
from pgdl_ingestion.files import InputError
from pgdl_ingestion.tasks import Task
from pgdl_ingestion.worker.dataset import load_dataset
from pgdl_ingestion.worker.entry import bind_settings
from pgdl_ingestion.worker.models import load_model
from pgdl_measures.correlation import dimension, pair_counts
from pgdl_measures.precision import predict_labels
from pgdl_scoring.files import list_names, model_name


def choose_model(tasks: Sequence[Task], model: str | int | None) -> tuple[Task, str]:
    """By default the first."""
    task, *others = tasks
    if others:
        raise InputError(f"Name one task with --task: {list_names(found.name for found in tasks)}.")
    task.require_parts()
    name = model_name(task.models[0] if model is None else model)
    if name not in task.models:
        raise InputError(f"{task.folder}: has no {name}. Choose from: {list_names(task.models)}.")
    return task, name


def inspect_model(
    task: Task, name: str, settings: dict[str, Any]
) -> tuple[float, np.ndarray, dict[str, tuple[np.ndarray, float]]]:
    """M, the radii, and for the training data and the mixed samples the pair counts and D2."""
    fractal = measure_module(SAMPLE)
    complexity = bind_settings(fractal.complexity, settings, task.folder)
    model, dataset = load_model(task.folder / name)[0], load_dataset(list(task.shards))
    used = {key: parameter.default for key, parameter in inspect.signature(complexity).parameters.items()}
    rule = tuple(used[key] for key in ("low_quantile", "high_quantile", "radii", "spacing", "radii_per"))
    drawing = used["batches"], used["batch_size"], rule, used["distance"], used["mixup_alpha"], used["seed"]
    try:
        probe = fractal.prepare(dataset, *drawing)
        of_data = fractal.dimension_of_data(dataset, used["min_radii"], *drawing)
        counts = pair_counts(probe.mixed_pairs, predict_labels(model, probe.mixed, used["precision"]))
    except (TypeError, ValueError) as error:
        raise InputError(f"{task.name}/{name}: {error}.") from None
    of_mixup = float(dimension(counts, probe.radii, used["min_radii"]))
    sets = {
        "Training data, true labels": (probe.data_counts.numpy(), of_data),
        "Mixup, the model's labels": (counts.numpy(), of_mixup),
    }
    return fractal.difference(of_mixup, of_data), probe.radii.numpy(), sets
