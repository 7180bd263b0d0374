"""Reading the scorer's inputs. The platform ships this program alone, so it shares no code with ingestion."""

import json
import math
import numbers
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

MAX_JSON_BYTES = 16 * 2**20
_NAMES_SHOWN = 10


class ScoringError(ValueError):
    """Predictions or reference data that cannot be scored. The message is complete without a traceback."""


def is_litter(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "__pycache__", "Thumbs.db", "desktop.ini")


def in_natural_order(names: Iterable[str]) -> list[str]:
    return sorted(names, key=lambda name: (re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), name), name))


def list_names(names: Iterable[str]) -> str:
    ordered = in_natural_order(names)
    more = len(ordered) - _NAMES_SHOWN
    return ", ".join(ordered[:_NAMES_SHOWN]) + (f" and {more} more" if more > 0 else "")


def finite_number(value: Any) -> float | None:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        return None
    try:
        return float(value) if math.isfinite(value) else None
    except OverflowError:
        return None


def read_models(path: Path, most_bytes: int = MAX_JSON_BYTES) -> dict[str, Any]:
    """A JSON object with an entry per model, keyed by model_<id> whichever way the file spells ids."""
    return read_object(path, most_bytes, model_name)


def read_object(path: Path, most_bytes: int = MAX_JSON_BYTES, spell: Callable[[str], str] = str) -> dict[str, Any]:
    if path.stat().st_size > most_bytes:
        raise ScoringError(f"{path}: larger than the limit of {most_bytes // 2**20} MB. Is it the right file?")
    content = path.read_bytes()
    if content.startswith(b"version https://git-lfs"):
        raise ScoringError(f"{path}: this is a Git LFS pointer, not the file. Run `git lfs pull`.")
    if not content.strip():
        raise ScoringError(f"{path}: the file is empty. Restore it, or write it again.")
    try:
        entries = json.loads(content, object_pairs_hook=unique_keys)
        if not isinstance(entries, dict):
            raise ValueError("it must be an object with one entry per model")
        return unique_keys((spell(key), entry) for key, entry in entries.items())
    except RecursionError:
        raise ScoringError(f"{path}: nested too deeply. Is it the right file?") from None
    except ValueError as error:
        raise ScoringError(f"{path}: cannot be read as JSON ({error}). Correct it and save it as UTF-8.") from None


def model_name(model_id: object) -> str:
    return "model_" + str(model_id).removeprefix("model_")


def unique_keys(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    entries: dict[str, Any] = {}
    for key, value in pairs:
        if entries.setdefault(key, value) is not value and entries[key] != value:
            raise ValueError(f"{key!r} stands twice, with different values")
    return entries
