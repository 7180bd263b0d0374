"""The fractal measure's intermediate results for one model."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pgdl.studies.fractal import settings_of
from pgdl.submissions.catalogue import SAMPLE, measure_module
from pgdl_ingestion.files import InputError
from pgdl_ingestion.tasks import Task
from pgdl_ingestion.worker.dataset import load_dataset
from pgdl_ingestion.worker.entry import bind_settings
from pgdl_ingestion.worker.models import load_model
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
    bind_settings(fractal.complexity, settings, task.folder)  # it names a wrong one
    model, dataset = load_model(task.folder / name)[0], load_dataset(list(task.shards))
    try:
        probe, labels = fractal.label_mixtures(model, dataset, *settings_of(settings))
    except (TypeError, ValueError) as error:
        raise InputError(f"{task.name}/{name}: {error}.") from None
    counts = fractal.pair_counts(probe.mixed_pairs, labels)
    sets = {
        "Training data, true labels": (probe.data_counts.numpy(), float(probe.data_dimension)),
        "Mixup, the model's labels": (counts.numpy(), float(fractal.dimension(counts, probe.radii, probe.min_radii))),
    }
    return float(fractal.measure(probe, labels)), probe.radii.numpy(), sets
