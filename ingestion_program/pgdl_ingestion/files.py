"""Reading and writing files, with errors that name the file, the cause and the fix."""

from __future__ import annotations

import contextlib
import errno
import json
import os
import re
import uuid
from pathlib import Path, PurePath
from typing import Any, Iterator

MAX_JSON_BYTES = 16 * 2**20


class InputError(ValueError):
    """Something that the user gave is unusable. The message is complete without a traceback."""


def is_litter(name: str) -> bool:
    """Whether an operating system, an editor or an archiver left this name among the tasks or models."""
    return name.startswith(".") or name in ("__MACOSX", "__pycache__", "Thumbs.db", "desktop.ini")


def is_full_disk(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def natural_key(name: str | PurePath) -> list[Any]:
    """Sorts model_2 before model_10."""
    parts = re.split(r"([0-9]+)", str(name))
    return [(int(part), part) if position % 2 else part for position, part in enumerate(parts)]


def children(folder: Path) -> list[Path]:
    return sorted((path for path in folder.iterdir() if not is_litter(path.name)), key=natural_key)


def require_content(path: Path) -> None:
    """Rejects the stand-ins that a failed copy or checkout leaves in place of a file."""
    try:
        with path.open("rb") as stream:
            start = stream.read(64)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path, or restore the file.") from None
    if not start:
        raise InputError(f"{path}: the file is empty. Restore it from where it came.")
    if start.startswith(b"version https://git-lfs"):
        raise InputError(f"{path}: this is a Git LFS pointer, not the file. Run `git lfs pull`.")


def read_json(path: Path) -> Any:
    require_content(path)
    if path.stat().st_size > MAX_JSON_BYTES:
        raise InputError(f"{path}: larger than the limit of {MAX_JSON_BYTES // 2**20} MB. Is it the right file?")
    try:
        return json.loads(path.read_bytes(), object_pairs_hook=_without_repeats)
    except RecursionError:
        raise InputError(f"{path}: nested too deeply. Is it the right file?") from None
    except ValueError as error:
        raise InputError(f"{path}: not valid JSON ({error}). Correct it and save it as UTF-8.") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found and found[key] != value:
            raise ValueError(f"the key {key!r} stands twice, with different values")
        found[key] = value
    return found


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a temporary path that takes the place of `path` once it is whole and on disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        yield temporary
        with temporary.open("rb") as stream:
            os.fsync(stream.fileno())
        temporary.replace(path)
    except OSError as error:
        if error.filename in (None, str(temporary)):
            error.filename, error.filename2 = str(path), None
        raise
    finally:
        with contextlib.suppress(FileNotFoundError):
            temporary.unlink()


def write_json(path: Path, content: Any) -> None:
    with replacing(path) as temporary:
        temporary.write_text(json.dumps(content, indent=1, allow_nan=False) + "\n", encoding="utf-8")
