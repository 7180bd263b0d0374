"""What takes part in a comparison, and under which name."""

import hashlib
import re
import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pgdl.submissions.catalogue import BASELINE, MEASURES
from pgdl.submissions.settings import describe_settings
from pgdl.submissions.staging import stage, stage_measure
from pgdl_ingestion.submission import ENTRY_FILE, Submission
from pgdl_scoring.files import model_name
from pgdl_scoring.predictions import EXCEEDED, align, find_predictions, read_predictions
from pgdl_scoring.reference import Reference


@dataclass(frozen=True)
class Predictions:
    """Values without the code that made them: a folder of .predict files, or task -> model -> value."""

    name: str
    source: Path | Mapping[str, Mapping[Any, Any]]

    def on(self, reference: Reference) -> dict[str, float | str]:
        if isinstance(self.source, Path):
            values = read_predictions(self.source, reference)
        else:
            given = self.source.get(reference.task, {})
            values = align({model_name(model): value for model, value in given.items()}, reference, self.name)
        return {model: EXCEEDED if values is None else values[place] for place, model in enumerate(reference.models)}


@dataclass(frozen=True)
class Function:
    name: str
    function: Callable[[Any, Any], Any]
    framework: str | None = None  # by default, what FRAMEWORK says beside the function's definition
    variant = None


Measure = Submission | Function
Contender = Measure | Predictions

# What calls that were cut short had finished: a `Run`, by function and by the state of a task's files.
unfinished: "weakref.WeakKeyDictionary[Any, dict[Any, Any]]" = weakref.WeakKeyDictionary()


def needs_models(contenders: Sequence[Contender]) -> bool:
    return any(not isinstance(contender, Predictions) for contender in contenders)


def find_contender(argument: str | Path, settings: Mapping[str, Any]) -> Contender:
    path = Path(argument).expanduser()
    if str(argument) not in MEASURES and not (path / ENTRY_FILE).exists() and find_predictions(path):
        return Predictions(path.resolve().name, path)
    return stage(argument, settings)


def line_up(contenders: Sequence[Contender], with_jacobian: bool = False) -> list[Contender]:
    """Under distinct names that show their settings. The Jacobian comes last, unless it is among them."""
    jacobian = stage_measure(BASELINE) if with_jacobian else None
    taken = {BASELINE} if jacobian else set()
    labelled: list[Contender] = []
    for contender in contenders:
        label = contender.name
        if isinstance(contender, Submission) and contender.settings:
            label += f" ({describe_settings(contender.settings)})"
        if jacobian and isinstance(contender, Submission) and contender.digest == jacobian.digest:
            labelled.append(jacobian)
            jacobian = None
            continue
        name, copy = label, 1
        while folder_name(name) in taken:
            copy += 1
            name = f"{label} #{copy}"
        taken.add(folder_name(name))
        labelled.append(replace(contender, name=name))
    return [*labelled, jacobian] if jacobian else labelled


def folder_name(label: str) -> str:
    name = re.sub(r"[^\w.=+-]+", "_", label).strip("_.") or "submission"
    return name if len(name) <= 100 else f"{name[:90]}_{hashlib.sha256(name.encode()).hexdigest()[:8]}"
