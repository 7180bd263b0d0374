"""The record of looks at each task's gaps. One file per look, so runs can overlap."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np

from pgdl.resources import state_folder
from pgdl_ingestion.files import InputError, read_json, write_json
from pgdl_scoring.files import in_natural_order
from pgdl_scoring.reference import Reference, digest_of_models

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
    gaps_digest: str = ""  # what a task and its table share; records of 0.1 and 0.2 have none
    other_digests: Sequence[str] = ()  # of the same values in the order of the gaps, and of the models' names

    @property
    def digests(self) -> set[str]:
        return {self.values_digest, *self.other_digests}


def record_attempt(
    reference: Reference, name: str, digest: str | None, settings: Mapping[str, Any], values: np.ndarray
) -> None:
    """Adds to the record, unless this is no new look. Bare predictions have no `digest`."""
    attempt = describe_attempt(reference, name, digest, settings, values)
    # A record is named by its values, so a simulation with thousands of looks need not read the others.
    paths = (folder / f"{own}.json" for folder in _folders(reference) for own in attempt.digests)
    if not any(map(Path.exists, paths)) and (digest is None or is_new_look(attempt, attempts(reference))):
        store_attempt(attempt)


def describe_attempt(
    reference: Reference, name: str, digest: str | None, settings: Mapping[str, Any], values: np.ndarray
) -> Attempt:
    now, score, of_values = datetime.now(UTC).isoformat(), reference.score(values) or 0.0, digest_of_values(values)
    orders = np.lexsort([values, reference.gaps.round(9)]), _by_name(reference)
    shared = reference.gaps_digest, [digest_of_values(values[order]) for order in orders]
    return Attempt(
        now, reference.task, reference.digest, name, digest or of_values, dict(settings), of_values, score, *shared
    )


def digest_of_values(values: np.ndarray) -> str:
    return hashlib.sha256(values.astype("<f8").tobytes()).hexdigest()


def is_new_look(attempt: Attempt, earlier: Iterable[Attempt]) -> bool:
    """Known values are none. Nor is the same code with the same score: other hardware changes the last digits."""
    return not any(
        other.digests & attempt.digests or (other.digest, other.score) == (attempt.digest, attempt.score)
        for other in earlier
    )


def count_looks(recorded: Iterable[Attempt]) -> int:
    """A record from version 0.1 can hold the same values several times."""
    return len({attempt.values_digest for attempt in recorded})


def store_attempt(attempt: Attempt) -> None:
    write_json(_path_of(attempt), {"format_version": FORMAT_VERSION, **asdict(attempt)})


def _path_of(attempt: Attempt) -> Path:
    name = attempt.other_digests[0] if attempt.other_digests else attempt.values_digest
    return _attempts_folder() / (attempt.gaps_digest or attempt.task_digest) / f"{name}.json"


def _folders(reference: Reference) -> set[Path]:
    """Versions 0.1 and 0.2 filed a task's looks under its models' names, which its values.csv has too."""
    order = _by_name(reference)
    named = digest_of_models([reference.models[index] for index in order], reference.gaps[order])
    return {_attempts_folder() / digest for digest in (reference.gaps_digest, named)}


def _by_name(reference: Reference) -> list[int]:
    places = {model: index for index, model in enumerate(reference.models)}
    return [places[model] for model in in_natural_order(places)]


def attempts(reference: Reference | None = None) -> list[Attempt]:
    """Oldest first."""
    folders = _folders(reference) if reference else _attempts_folder().glob("*")
    paths = (path for folder in folders for path in folder.glob("[!.]*.json"))
    return sorted(map(_read_attempt, paths), key=lambda attempt: attempt.time)


def _read_attempt(path: Path) -> Attempt:
    try:
        record = read_json(path)
        return Attempt(**{field.name: record[field.name] for field in fields(Attempt) if field.name in record})
    except (InputError, TypeError):
        raise InputError(f"{path}: this record of an attempt is damaged. Restore it or delete it.") from None


def _attempts_folder() -> Path:
    return state_folder() / "attempts"
