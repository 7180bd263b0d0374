"""What ingestion computed, on a platform that copies the submission's files over its output."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .files import ScoringError, finite_number, read_object
from .predictions import align
from .reference import Reference

SUBMISSION = Path("/app/ingested_program")  # where Codabench shows it to the scorer
_RECORD = f"ingestion-{'[0-9a-f]' * 32}.json"


class RunRecord(NamedTuple):
    path: Path
    seconds: float
    predictions: dict[str, dict[str, Any]]  # by task and model

    def values_for(self, reference: Reference) -> np.ndarray | None:
        if reference.task not in self.predictions:
            raise ScoringError(f"{self.path}: ingestion left no predictions for task {reference.task}. See its log.")
        return align(self.predictions[reference.task], reference, str(self.path))


def read_run_record(folder: Path) -> RunRecord | None:
    """None if no submission was copied into the folder and it has no record, so that its .predict files count.

    So they do in a folder of the user's own, that is, under another name than the platform's res/.
    """
    has_submission = SUBMISSION.is_dir() or (folder / "complexity.py").exists()
    paths = [path for path in folder.glob(_RECORD) if not (SUBMISSION / path.name).exists()]
    if not (has_submission or (paths and folder.name == "res")):
        return None
    if not paths:
        raise ScoringError(f"{folder}: has no record from pgdl's ingestion program. See why that did not start.")
    if len(paths) > 1:
        raise ScoringError(f"{folder}: the submission holds a file named ingestion-*.json. Take it out of the zip.")
    record = read_object(paths[0])
    seconds, predictions = finite_number(record.get("seconds")), record.get("predictions")
    if seconds is None or not isinstance(predictions, dict) or {*map(type, predictions.values())} - {dict}:
        raise ScoringError(f"{paths[0]}: this record of the ingestion is damaged. Run ingestion again.")
    return RunRecord(paths[0], seconds, predictions)
