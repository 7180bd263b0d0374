"""A snapshot of a submission, so that editing it during a run cannot mix two versions."""

import hashlib
import json
import os
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any

from .files import InputError, is_litter
from .frameworks import declared_framework

ENTRY_FILE = "complexity.py"
OUTPUT_MARKER = ".pgdl-output"
MAX_FILES = 10_000
MAX_BYTES = 2**30


@dataclass(frozen=True)
class Submission:
    name: str
    files: Mapping[str, bytes] = field(repr=False)
    settings: Mapping[str, Any] = field(default_factory=dict)
    source: str | None = field(default=None, compare=False)  # the folder or zip that it was read from
    folder: Path | None = field(default=None, compare=False)  # where its files lie, if `source` is a folder
    variant: str | None = None  # the one key that counts, if it returns a dict
    checks: Mapping[str, Any] = field(default_factory=dict)  # for a table's runs: the worker's request "check"

    @cached_property
    def digest(self) -> str:
        """Stands for everything that the submission can read of itself."""
        files = {name: hashlib.sha256(content).hexdigest() for name, content in self.files.items()}
        return hashlib.sha256(json.dumps([files, self.settings], sort_keys=True).encode()).hexdigest()

    @cached_property
    def framework(self) -> str:
        return declared_framework(self.files.get(ENTRY_FILE, b""))

    def write_to(self, folder: Path) -> None:
        for name, content in self.files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)


def read_submission(path: Path, settings: Mapping[str, Any] | None = None) -> Submission:
    """Reads a folder or a zip. An enclosing folder is looked through."""
    files = read_files(path)
    entries = sorted((name for name in files if PurePosixPath(name).name == ENTRY_FILE), key=len)
    if not entries:
        raise InputError(f"{path}: has no {ENTRY_FILE}. Give the folder or zip that holds it.")
    if entries[0] != ENTRY_FILE and len(entries) > 1:
        raise InputError(f"{path}: holds several submissions ({', '.join(entries[:3])}). Give one of them.")
    prefix = entries[0].removesuffix(ENTRY_FILE)
    inside = {name.removeprefix(prefix): content for name, content in files.items() if name.startswith(prefix)}
    name, folder = (path.resolve().name, path.resolve() / prefix) if path.is_dir() else (path.stem, None)
    return Submission(name, inside, settings or {}, str(path.resolve()), folder=folder)


def read_files(path: Path) -> dict[str, bytes]:
    """Every file but litter, by its path inside the folder or zip."""
    if not path.exists():
        raise InputError(f"{path}: not found. Give a folder or a zip that holds {ENTRY_FILE}.")
    return _read_folder(path) if path.is_dir() else _read_zip(path)


def mark_output(folder: Path) -> None:
    """Makes a folder for results that is never taken as part of a submission, even if it lies inside one."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / OUTPUT_MARKER).touch()


def _read_folder(root: Path) -> dict[str, bytes]:
    paths: list[Path] = []
    size = 0
    for parent, folders, names in os.walk(root, followlinks=True):
        folders[:] = [name for name in folders if not is_litter(name) and not _is_generated(Path(parent, name))]
        found = [Path(parent, name) for name in names if not is_litter(name) and Path(parent, name).is_file()]
        paths += found
        size += sum(path.stat().st_size for path in found)
        _require_within_limits(root, len(paths), size)
    return {path.relative_to(root).as_posix(): path.read_bytes() for path in paths}


def _is_generated(folder: Path) -> bool:
    return (folder / "pyvenv.cfg").exists() or (folder / OUTPUT_MARKER).exists()


def _read_zip(path: Path) -> dict[str, bytes]:
    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
            _require_within_limits(path, len(members), sum(member.file_size for member in members))
            names = {member_path(member, path): member for member in members if not member.is_dir()}
            return {
                str(name): archive.read(item) for name, item in names.items() if not any(map(is_litter, name.parts))
            }
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(
            f"{path}: cannot be read as a zip ({error}). Give the submission's folder, or zip it."
        ) from None


def member_path(member: zipfile.ZipInfo, archive: Path | str) -> PurePosixPath:
    """The path of a zip's member, which must stay inside the folder that it is unpacked to."""
    path = PurePosixPath(member.filename.replace("\\", "/"))
    if path.is_absolute() or ".." in path.parts:
        raise InputError(f"{archive}: the member {member.filename!r} points outside the zip. Make the zip again.")
    return path


def _require_within_limits(path: Path, count: int, size: int) -> None:
    if count > MAX_FILES or size > MAX_BYTES:
        raise InputError(f"{path}: beyond a submission's limit of {MAX_FILES} files and 1 GB. Is it the right path?")
