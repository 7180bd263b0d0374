"""Turns what the user names (a measure, a folder or a zip) into a self-contained submission."""

import os
from collections.abc import Mapping
from dataclasses import replace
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
    return with_library(read_submission(path, settings))


def stage_measure(name: str, settings: Mapping[str, Any] | None = None) -> Submission:
    """The measure's module becomes complexity.py. Only what it imports comes along, so other edits leave it alone."""
    own = read_files(SAMPLE_SUBMISSION) if name == SAMPLE else {ENTRY_FILE: measure_file(name).read_bytes()}
    files = {**needed_files(own), "metadata": own.get("metadata", f"description: {name}\n".encode())}
    return with_library(Submission(name, files, settings or {}, BUILT_IN + name))


def with_library(submission: Submission) -> Submission:
    """With the modules of pgdl_measures that any of its files imports, unless it has a copy of its own."""
    if any(map(_is_in_library, submission.files)):
        return submission
    sources = [name for name in submission.files if name.endswith(".py")]
    return replace(submission, files={**submission.files, **needed_files({**submission.files, **_library()}, sources)})


def without_library(submission: Submission) -> Submission:
    """For a process that also imports pgdl, and so needs all of the installed library. An edited copy stays."""
    copied = {name: content for name, content in submission.files.items() if _is_in_library(name)}
    if not copied.items() <= _library().items():
        return submission
    return replace(submission, files={name: own for name, own in submission.files.items() if name not in copied})


def _is_in_library(name: str) -> bool:
    return name.split("/")[0].removesuffix(".py") == MEASURES_PACKAGE.name


def _library() -> dict[str, bytes]:
    return {f"{MEASURES_PACKAGE.name}/{name}": content for name, content in read_files(MEASURES_PACKAGE).items()}


def start_submission(folder: Path, framework: str = TENSORFLOW) -> None:
    """Writes a submission that runs as it is."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder}: already exists. Choose another name.")
    template = TEMPLATES / ("new_torch_submission.py" if framework == TORCH else "new_submission.py")
    files = {ENTRY_FILE: template.read_bytes(), "metadata": b"description: A generalization measure\n"}
    Submission(folder.name, files).write_to(folder)
