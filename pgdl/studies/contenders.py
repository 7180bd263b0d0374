"""What takes part in a comparison, and under which name."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pgdl.studies.functions import Function
from pgdl.submissions.catalogue import BASELINE, MEASURES
from pgdl.submissions.settings import describe_settings
from pgdl.submissions.staging import stage, stage_measure
from pgdl_ingestion.files import InputError
from pgdl_ingestion.submission import ENTRY_FILE, Submission
from pgdl_scoring.assessment import Entry
from pgdl_scoring.files import model_name
from pgdl_scoring.predictions import align, find_predictions, read_predictions
from pgdl_scoring.reference import Reference


@dataclass(frozen=True)
class Predictions:
    """Values without the code that made them: a folder of .predict files, or task -> model -> value."""

    name: str
    source: Path | Mapping[str, Mapping[Any, Any]]

    def entry(self, reference: Reference) -> Entry:
        if isinstance(self.source, Path):
            return Entry(self.name, read_predictions(self.source, reference))
        values = {model_name(model): value for model, value in self.source.get(reference.task, {}).items()}
        return Entry(self.name, align(values, reference, self.name))


Contender = Submission | Predictions | Function


def needs_models(contenders: Sequence[Contender]) -> bool:
    return any(not isinstance(contender, Predictions) for contender in contenders)


def find_contender(argument: str | Path, settings: Mapping[str, Any]) -> Contender:
    path = Path(argument).expanduser()
    if str(argument) not in MEASURES and not (path / ENTRY_FILE).exists() and find_predictions(path):
        return Predictions(path.resolve().name, path)
    return stage(argument, settings)


def line_up(
    contenders: Sequence[Contender], baseline: str | None, has_models: bool
) -> tuple[list[Contender], str | None]:
    """The contenders under distinct names that show their settings, and the baseline's name."""
    jacobian = stage_measure(BASELINE) if baseline is None and has_models else None
    taken = {BASELINE} if jacobian else set()
    labelled: list[Contender] = []
    for contender in contenders:
        label = contender.name
        if isinstance(contender, Submission) and contender.settings:
            label += f" ({describe_settings(contender.settings)})"
        if jacobian and isinstance(contender, Submission) and contender.digest == jacobian.digest:
            labelled.append(jacobian)
            jacobian, baseline = None, BASELINE
            continue
        name, copy = label, 1
        while folder_name(name) in taken:
            copy += 1
            name = f"{label} #{copy}"
        taken.add(folder_name(name))
        labelled.append(replace(contender, name=name))
    if jacobian:
        return [*labelled, jacobian], BASELINE
    names = [contender.name for contender in labelled]
    if baseline is not None and not any(baseline == name or baseline.startswith(f"{name}[") for name in names):
        raise InputError(f"The baseline {baseline!r} is not among the submissions. Choose from: {', '.join(names)}.")
    return labelled, baseline


def variant_name(name: str, key: str | None) -> str:
    return name if key is None else f"{name}[{key}]"


def folder_name(label: str) -> str:
    name = re.sub(r"[^\w.=+-]+", "_", label).strip("_.") or "submission"
    return name if len(name) <= 100 else f"{name[:90]}_{hashlib.sha256(name.encode()).hexdigest()[:8]}"
