"""The folder that holds what has been downloaded, and what has been computed from it."""

import hashlib
import shutil
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from pgdl_ingestion.files import InputError

Arrays = dict[str, np.ndarray]


def place(folder: Path, url: str) -> Path:
    """Many authors chose the same file name. Keras tells its formats apart by the suffix."""
    path = PurePosixPath(url)
    return folder / "downloads" / f"{hashlib.sha256(url.encode()).hexdigest()[:12]}-{path.name}"


def fetched(folder: Path, source: dict[str, Any]) -> Path:
    """The file at `source["url"]`, which is downloaded unless the folder has it. It is checked either way."""
    url, path = source["url"], place(folder, source["url"])
    if path.exists():
        _check(path, source, f"{path} has changed. Delete it to download it again.")
        return path
    with written(path) as partial:
        try:
            with urllib.request.urlopen(url, timeout=60) as reply, partial.open("wb") as file:
                shutil.copyfileobj(reply, file)
        except OSError as error:
            raise InputError(f"Could not download {url}: {error}. You can put a copy at {path}.") from error
        _check(partial, source, f"{url} does not have the listed checksum.")
    return path


def cached(path: Path, compute: Callable[[], Arrays]) -> Arrays:
    if not path.exists():
        arrays: dict[str, Any] = compute()
        with written(path) as partial, partial.open("wb") as file:
            np.savez(file, **arrays)
    with np.load(path) as stored:
        return dict(stored)


@contextmanager
def written(path: Path) -> Iterator[Path]:
    """Yields where to write, so that an interrupted run leaves nothing that looks complete."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{path.name}.partial")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _check(path: Path, source: dict[str, Any], complaint: str) -> None:
    # GitHub does not promise the same bytes for an archive of a commit. Those list a checksum of their pixels instead.
    if "pixels_sha256" in source and "sha256" not in source:
        return
    if hashlib.sha256(path.read_bytes()).hexdigest() != source["sha256"]:
        raise InputError(complaint)
