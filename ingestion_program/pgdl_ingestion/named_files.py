"""The files whose paths can be put together from some texts."""

from __future__ import annotations

import contextlib
import functools
import os
import re
from pathlib import Path

_ENDING = re.compile(r"((?<![%\w])[\w-]+)?\.[a-z]\w{0,11}$")
_AROUND_A_VALUE = re.compile(r"\s*[\"'\n,:=\[\]]\s*")
_LONGEST_PATH, _MOST_PARTS = 1000, 3
_LONGEST_CONFIG = 2**16


@functools.lru_cache(maxsize=1)
def files_named_by(texts: frozenset[str]) -> list[str]:
    """Whole, or in parts: in the folders that texts lead to, those whose stem, ending or own folder a text gives."""
    short = [text.rstrip("/") for text in texts if len(text) < _LONGEST_PATH]
    parts = {os.path.expanduser(own.strip("/")) for text in short for own in (text, os.path.dirname(text))}
    names = set(map(os.path.basename, short)) - {"", "."}
    endings = tuple(found.group() for found in map(_ENDING.search, short) if found)
    folders = latest = {".", "/", os.path.expanduser("~")}
    for _ in range(_MOST_PARTS):
        paths = {os.path.normpath(os.path.join(own, part)) for own in latest for part in parts}
        latest = set(filter(os.path.isdir, paths - folders))
        folders = folders | latest
    for folder in folders:
        with contextlib.suppress(OSError):
            for name in os.listdir(folder):
                if name.endswith(endings) or {name.partition(".")[0], os.path.basename(folder)} & names:
                    short.append(os.path.join(folder, name))
    return sorted(filter(os.path.isfile, short))


def values_in(config: str) -> list[str]:
    """What may be paths in a small file of text."""
    try:
        is_small = os.path.isfile(config) and os.path.getsize(config) <= _LONGEST_CONFIG
        return _AROUND_A_VALUE.split(Path(config).read_text("utf-8-sig")) if is_small else []
    except (OSError, ValueError):
        return []
