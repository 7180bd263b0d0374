"""Assembles a task out of sight, so that a half-written one never looks whole."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from pgdl_ingestion.files import InputError, replacing


def staging_path(data: Path, task: str) -> Path:
    return data / ".partial" / task


@contextmanager
def staging_dir(data: Path, task: str) -> Iterator[Path]:
    """A hidden folder for the task's `input_data` and `reference_data`. It outlasts an interruption."""
    folder = staging_path(data, task)
    folder.parent.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(folder.parent / f".{task}.lock", timeout=0):
            yield folder
    except Timeout:
        raise InputError(f"{folder}: another run is writing this task. Wait for it to finish.") from None


def publish_task(folder: Path, data: Path, task: str) -> None:
    """A task is found by its input folder, so that one rename comes last."""
    for path in filter(Path.is_file, (folder / "reference_data").rglob("*")):
        with replacing(data / "reference_data" / task / path.relative_to(folder / "reference_data")) as temporary:
            shutil.copyfile(path, temporary)
    (data / "input_data").mkdir(exist_ok=True)
    (folder / "input_data").rename(data / "input_data" / task)
    shutil.rmtree(folder)
