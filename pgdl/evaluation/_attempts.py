"""The record of looks at each task's gaps. One file per look, so runs can overlap."""

import hashlib
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np

from pgdl.resources import state_folder
from pgdl_ingestion.files import InputError, read_json, write_json
from pgdl_scoring.reference import Reference

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Attempt:
    time: str
    task: str
    task_digest: str
    submission: str
    digest: str
    settings: Mapping[str, Any]
    values_digest: str
    score: float


def record_attempt(
    reference: Reference, name: str, digest: str | None, settings: Mapping[str, Any], values: np.ndarray
) -> None:
    """Bare predictions have no `digest`. They are a new look unless a recorded attempt gave the same values."""
    values_digest = hashlib.sha256(values.astype("<f8").tobytes()).hexdigest()
    if digest is None and any(attempt.values_digest == values_digest for attempt in attempts(reference)):
        return
    digest = digest or values_digest
    path = _attempts_folder() / reference.digest / f"{digest}.json"
    if not path.exists():
        now, score = datetime.now(UTC).isoformat(), reference.score(values) or 0.0
        attempt = Attempt(now, reference.task, reference.digest, name, digest, dict(settings), values_digest, score)
        write_json(path, {"format_version": FORMAT_VERSION, **asdict(attempt)})


def attempts(reference: Reference | None = None) -> list[Attempt]:
    """Oldest first."""
    paths = _attempts_folder().glob(f"{reference.digest if reference else '*'}/[!.]*.json")
    return sorted(map(_read_attempt, paths), key=lambda attempt: attempt.time)


def _read_attempt(path: Path) -> Attempt:
    try:
        record = read_json(path)
        return Attempt(**{field.name: record[field.name] for field in fields(Attempt)})
    except (InputError, KeyError, TypeError):
        raise InputError(f"{path}: this record of an attempt is damaged. Restore it or delete it.") from None


def _attempts_folder() -> Path:
    return state_folder() / "attempts"
