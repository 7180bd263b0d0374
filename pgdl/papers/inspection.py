"""The fractal measure's intermediate results for one model."""

from collections.abc import Sequence
from typing import Any

from pgdl.papers.figures import pair_count_fits
from pgdl.studies.fractal import settings_of
from pgdl.submissions.catalogue import SAMPLE, measure_module
from pgdl_ingestion.files import InputError
from pgdl_ingestion.tasks import Task
from pgdl_ingestion.worker.dataset import load_dataset
from pgdl_ingestion.worker.entry import bind_settings
from pgdl_ingestion.worker.models import load_model
from pgdl_scoring.files import list_names, model_name


def inspect_model(tasks: Sequence[Task], chosen: Any, settings: dict[str, Any]) -> tuple[float, Any, dict[str, Any]]:
    """M, the figure, and for the training data and the mixed samples the pair counts and D2. By default the first."""
    task, *others = tasks
    if others:
        raise InputError(f"Name one task with --task: {list_names(found.name for found in tasks)}.")
    task.require_parts()
    name = model_name(task.models[0] if chosen is None else chosen)
    if name not in task.models:
        raise InputError(f"{task.folder}: has no {name}. Choose from: {list_names(task.models)}.")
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
    value = float(fractal.measure(probe, labels))
    return value, pair_count_fits(f"{task.name}, {name}: M = {value:.4f}", probe.radii.numpy(), sets), sets
