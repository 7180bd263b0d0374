"""Finished values, one small file each, named by the hash of everything that they depend on."""

import functools
import hashlib
import json
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from .files import InputError, read_json, write_json
from .outcome import Outcome, Status
from .reads import state_of

FORMAT_VERSION = 1

# A file's times have a coarse tick, within which it could change again and keep them.
_SETTLED_SECONDS = 2


class Cache:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._digests: dict[str, str] = {}
        self._are_unchanged = functools.cache(self._check_reads)

    def key(self, context: Any, files: Iterable[Path]) -> str:
        """Depends on the files' contents, not on where they lie."""
        return _hash([context, [self._file_digest(path) for path in files]])

    def get(self, key: str) -> Outcome | None:
        """None too if something that the submission read has changed since."""
        try:
            record = read_json(self._path("values", key))
            value, seconds = record["value"], float(record["seconds"])
            value = {name: float(item) for name, item in value.items()} if isinstance(value, dict) else float(value)
            if "reads" in record and not self._are_unchanged(record["reads"]):
                return None
            device, warning = record["device"], record["warning"]
            return Outcome(Status.DONE, value, seconds, device, warning, cached=True, loaded=record.get("loaded"))
        except (AttributeError, ValueError, KeyError, TypeError):  # absent or damaged: compute it again
            return None

    def put(self, key: str, outcome: Outcome) -> None:
        record = {"value": outcome.value, "seconds": outcome.seconds, "device": outcome.device}
        record |= {"warning": outcome.message, "loaded": outcome.loaded}
        if outcome.reads:  # stored once, since most of a submission's values have the same
            record["reads"] = name = _hash(outcome.reads)
            if not self._path("files", name).exists():
                write_json(self._path("files", name), outcome.reads)
        write_json(self._path("values", key), {"format_version": FORMAT_VERSION, **record})

    def _check_reads(self, key: str) -> bool:
        return all(state_of(name) == state for name, state in read_json(self._path("files", key)).items())

    def is_slow(self, key: str) -> bool:
        return self._path("slow", key).exists()

    def mark_slow(self, key: str, is_slow: bool) -> None:
        if is_slow:
            write_json(self._path("slow", key), {"format_version": FORMAT_VERSION})
        else:
            self._path("slow", key).unlink(missing_ok=True)

    def count(self) -> int:
        return len(list(self.folder.glob("values/??/*.json")))

    def clear(self) -> None:
        """Removes only the cache's own files, since the folder may hold others."""
        for kind, suffix in (("values", "json"), ("files", "json"), ("slow", "json"), ("luck", "npy")):
            for path in self.folder.glob(f"{kind}/??/{'[0-9a-f]' * 64}.{suffix}"):
                path.unlink(missing_ok=True)

    def _file_digest(self, path: Path) -> str | None:
        """Remembered by the file's identity and times, so that a rerun need not read gigabytes."""
        if not path.is_file():
            return None
        stat = path.stat()
        if time.time() - stat.st_ctime < _SETTLED_SECONDS:
            return _hash_file(path)
        identity = _hash([str(path), stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns])
        if identity not in self._digests:
            try:
                self._digests[identity] = read_json(self._path("files", identity))
            except InputError:
                self._digests[identity] = _hash_file(path)
                write_json(self._path("files", identity), self._digests[identity])
        return self._digests[identity]

    def _path(self, kind: str, key: str) -> Path:
        return self.folder / kind / key[:2] / f"{key}.json"


def _hash(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def _hash_file(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
