"""Keeps an unfinished task's models by their recipes, since a change to the grid changes their numbers."""

import hashlib
import json
import shutil
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from pgdl.tasks.zoo.spec import Recipe
from pgdl_ingestion.files import read_json, write_json
from pgdl_scoring.design import label


def metrics_path(work: Path, number: int) -> Path:
    """A model is finished once this file stands beside its folder."""
    return work / "metrics" / f"{number}.json"


def set_finished_aside(work: Path, recipes: Sequence[Recipe]) -> None:
    """Leaves no model under a number. Any step may be the last before an interruption."""
    for number, place in enumerate(places(work, recipes)):
        folder, metrics = work / "input_data" / f"model_{number}", metrics_path(work, number)
        if folder.exists() and metrics.exists():
            write_json(place.with_suffix(".json"), read_json(metrics))
            folder.rename(place)
        metrics.unlink(missing_ok=True)
        shutil.rmtree(folder, ignore_errors=True)


def take_finished(work: Path, number: int, place: Path) -> dict[str, Any] | None:
    """The metrics of the model in this place, which then has this number."""
    if not place.exists():
        return None
    metrics = read_json(place.with_suffix(".json"))
    write_json(metrics_path(work, number), metrics)
    place.rename(work / "input_data" / f"model_{number}")
    return metrics


def places(work: Path, recipes: Sequence[Recipe]) -> list[Path]:
    """Where each model is kept. A recipe that comes again is a run with another seed."""
    found, runs = [], Counter[Recipe]()
    for recipe in recipes:
        chosen = {key: label(value) for key, value in asdict(recipe).items() if value != getattr(Recipe, key)}
        name = hashlib.sha256(json.dumps(chosen).encode()).hexdigest()[:32]
        found.append(work / "shelf" / (f"{name}-{runs[recipe]}" if runs[recipe] else name))
        runs[recipe] += 1
    return found
