"""The record of looks at each task's gaps. One file per look, so runs can overlap."""

import hashlib
from collections.abc import Iterable, Mapping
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
    """Adds to the record, unless this is no new look. Bare predictions have no `digest`."""
    attempt = describe_attempt(reference, name, digest, settings, values)
    # A record is named by its values, so a simulation with thousands of looks need not read the others.
    if not _path_of(attempt).exists() and (digest is None or is_new_look(attempt, attempts(reference))):
        store_attempt(attempt)


def describe_attempt(
    reference: Reference, name: str, digest: str | None, settings: Mapping[str, Any], values: np.ndarray
) -> Attempt:
    now, score, of_values = datetime.now(UTC).isoformat(), reference.score(values) or 0.0, digest_of_values(values)
    return Attempt(now, reference.task, reference.digest, name, digest or of_values, dict(settings), of_values, score)


def digest_of_values(values: np.ndarray) -> str:
    return hashlib.sha256(values.astype("<f8").tobytes()).hexdigest()


def is_new_look(attempt: Attempt, earlier: Iterable[Attempt]) -> bool:
    """Known values are none. Nor is the same code with the same score: other hardware changes the last digits."""
    return not any(
        other.values_digest == attempt.values_digest or (other.digest, other.score) == (attempt.digest, attempt.score)
        for other in earlier
    )


def count_looks(recorded: Iterable[Attempt]) -> int:
    """A record from version 0.1 can hold the same values several times."""
    return len({attempt.values_digest for attempt in recorded})


def store_attempt(attempt: Attempt) -> None:
    write_json(_path_of(attempt), {"format_version": FORMAT_VERSION, **asdict(attempt)})


def _path_of(attempt: Attempt) -> Path:
    return _attempts_folder() / attempt.task_digest / f"{attempt.values_digest}.json"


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
