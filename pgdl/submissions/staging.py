"""Turns what the user names (a measure, a folder or a zip) into a self-contained submission."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pgdl.resources import MEASURES_PACKAGE, SAMPLE_SUBMISSION, TEMPLATES
from pgdl.submissions.catalogue import BUILT_IN, CATALOGUE, SAMPLE, measure_file
from pgdl.submissions.imports import needed_files
from pgdl.submissions.settings import split_settings
from pgdl_ingestion.files import InputError
from pgdl_ingestion.frameworks import TENSORFLOW, TORCH
from pgdl_ingestion.submission import ENTRY_FILE, Submission, read_files, read_submission


def stage(submission: str | Path, settings: Mapping[str, Any] | None = None) -> Submission:
    """The user's own folder wins over a measure of the same name, so that a new built-in one cannot hide it."""
    submission, own = split_settings(
        str(submission), lambda name: name in CATALOGUE or os.path.exists(os.path.expanduser(name))
    )
    path, settings = Path(submission).expanduser(), {**(settings or {}), **own}
    if str(submission) in CATALOGUE and not (path / ENTRY_FILE).is_file():
        return stage_measure(str(submission), settings)
    if not path.exists():
        raise InputError(f"{submission}: not a folder, a zip or a measure. The measures are: {', '.join(CATALOGUE)}.")
    return read_submission(path, settings)


def stage_measure(name: str, settings: Mapping[str, Any] | None = None) -> Submission:
    """The measure's module becomes complexity.py. Only what it imports comes along, so other edits leave it alone."""
    siblings = read_files(SAMPLE_SUBMISSION) if name == SAMPLE else {}
    files = with_helpers(measure_file(name).read_bytes(), siblings)
    metadata = siblings.get("metadata", f"description: {name}\n".encode())
    return Submission(name, {**files, "metadata": metadata}, settings or {}, BUILT_IN + name)


def with_helpers(entry: bytes, siblings: Mapping[str, bytes]) -> dict[str, bytes]:
    helpers = {f"{MEASURES_PACKAGE.name}/{name}": content for name, content in read_files(MEASURES_PACKAGE).items()}
    return needed_files({**siblings, **helpers, ENTRY_FILE: entry})


def start_submission(folder: Path, framework: str = TENSORFLOW) -> None:
    """Writes a submission that runs as it is, with its own copy of the helpers."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder}: already exists. Choose another name.")
    files = with_helpers(
        (TEMPLATES / ("new_torch_submission.py" if framework == TORCH else "new_submission.py")).read_bytes(), {}
    )
    Submission(folder.name, {**files, "metadata": b"description: A generalization measure\n"}).write_to(folder)
