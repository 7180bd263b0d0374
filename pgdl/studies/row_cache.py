"""Where the value of a table's row lies in the cache: under the row, what its cells name, and the code that ran."""

import hashlib
import os
import time
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from pgdl_ingestion.cache import Cache
from pgdl_ingestion.files import InputError, is_litter
from pgdl_ingestion.outcome import Outcome
from pgdl_ingestion.submission import OUTPUT_MARKER, Loader

MAX_FILES_IN_A_FOLDER = 5_000_000


class Row(NamedTuple):
    values: Mapping[str, Any]
    paths: Sequence[Path]  # the files and folders that its cells name


def named_paths(cells: Sequence[str], folders: Sequence[Path]) -> list[Path]:
    """A cell such as "." or "/" names nothing of the run's."""
    paths = (folder / os.path.expanduser(cell) for cell in cells if any(map(str.isalnum, cell)) for folder in folders)
    return list(dict.fromkeys(path for path in paths if os.path.exists(path)))


class RowCache:
    """Which of the user's modules a load imports is only known afterwards, so that list is stored beside the value."""

    def __init__(self, store: Cache, loader: Loader, fingerprint: Any) -> None:
        self._store, self._loader, self._started = store, loader, time.time()
        self._context = [str(loader.directory), loader.function, fingerprint]
        self._listing = cache(_listing)
        self._keys: dict[Any, str] = {}

    def get(self, row: Row, code: str) -> Outcome | None:
        """`code` is the measure's digest."""
        key = self._keys[id(row), code] = self._key(row, code)
        return self._store.get(self._store.key(key, self._store.get_files(key)))

    def put(self, row: Row, code: str, outcome: Outcome) -> None:
        """Not if a file has changed meanwhile, since the value may belong to either version of it."""
        key, modules = self._key(row, code), list(map(Path, outcome.modules))
        if key == self._keys[id(row), code] and all(p.exists() and p.stat().st_ctime < self._started for p in modules):
            self._store.put(self._store.key(key, modules), outcome)
            self._store.put_files(key, modules)

    def _key(self, row: Row, code: str) -> str:
        folders = [self._listing(path) for path in row.paths if path.is_dir()]
        return self._store.key([self._context, code, row.values, folders], [self._loader.file, *row.paths])


def _listing(folder: Path) -> str:
    """By sizes and times, since a folder of images is too much to read on every run."""
    digest, count, seen = hashlib.sha256(), 0, set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        is_new = os.path.realpath(parent) not in seen and OUTPUT_MARKER not in names
        seen.add(os.path.realpath(parent))
        folders[:] = sorted(name for name in folders if is_new and not is_litter(name))
        if (count := count + len(names)) > MAX_FILES_IN_A_FOLDER:
            raise InputError(
                f"{folder}: has more than the limit of {MAX_FILES_IN_A_FOLDER:,} files. Take it out of the table."
            )
        for path in sorted(os.path.join(parent, name) for name in names if is_new and not is_litter(name)):
            if os.path.exists(path):
                stat = os.stat(path)
                digest.update(ascii((path, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)).encode())
    return digest.hexdigest()
