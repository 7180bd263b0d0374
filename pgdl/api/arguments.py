"""Arguments that several functions take."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from pgdl.evaluation.contenders import Contender, Predictions, find_contender
from pgdl.evaluation.functions import Function
from pgdl_ingestion.files import InputError
from pgdl_ingestion.frameworks import TENSORFLOW, TORCH, framework_named


def optional_path(text: str | Path | None) -> Path | None:
    return None if text is None else Path(text).expanduser()


def several(items: Any) -> list[Any]:
    return [items] if isinstance(items, str | Path) or callable(items) else list(items)


def checked_framework(name: str) -> str:
    if name.lower() not in (TENSORFLOW, "keras") and framework_named(name) != TORCH:
        raise InputError(f"There is no framework {name!r}. Choose {TENSORFLOW} or {TORCH}.")
    return framework_named(name)


def contenders_of(submissions: Any, framework: str | None) -> list[Contender]:
    def contender(item: Any) -> Contender:
        if callable(item):
            name = getattr(getattr(item, "func", item), "__name__", "function")
            return Function(name, item, framework and checked_framework(framework))
        return Predictions("values", item) if isinstance(item, Mapping) else find_contender(item, {})

    if isinstance(submissions, Mapping):
        return [replace(contender(item), name=str(label)) for label, item in submissions.items()]
    return list(map(contender, several(submissions)))
