"""Reads .predict files, and refuses any that do not give one finite value per model."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from .files import ScoringError, finite_number, in_natural_order, is_litter, list_names, read_models
from .reference import Reference

EXCEEDED = "EXCEEDED"


def find_predictions(folder: Path) -> dict[str, Path]:
    found = {path.stem: path for path in folder.glob("*.predict") if not is_litter(path.name)}
    return {task: found[task] for task in in_natural_order(found)}


def read_predictions(folder: Path, reference: Reference) -> np.ndarray | None:
    path = folder / f"{reference.task}.predict"
    if not path.is_file():
        raise ScoringError(f"{path}: missing, so task {reference.task} has no predictions. Run ingestion on it.")
    return align(read_models(path), reference, source=str(path))


def align(predictions: Mapping[str, Any], reference: Reference, source: str) -> np.ndarray | None:
    """The values in the order of the reference's models, or None if the task ran out of time."""
    values = {model: finite_number(value) for model, value in predictions.items() if value != EXCEEDED}
    faults = {
        "no prediction for": set(reference.models) - set(predictions),
        "an extra prediction for": set(predictions) - set(reference.models),
        "a value that is not a finite number for": {model for model, value in values.items() if value is None},
    }
    if found := [f"{fault} {list_names(models)}" for fault, models in faults.items() if models]:
        raise ScoringError(f"{source}: task {reference.task} has {'; '.join(found)}. Give one number for each model.")
    return np.array([values[model] for model in reference.models]) if len(values) == len(predictions) else None
