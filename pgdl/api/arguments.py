"""Arguments that several functions take."""

import inspect
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from pgdl.studies.contenders import Contender, Predictions, find_contender
from pgdl.studies.functions import Function
from pgdl.submissions.catalogue import CATALOGUE, measure_module
from pgdl.submissions.settings import split_settings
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
            return Function(name_of(item), item, framework and checked_framework(framework))
        return Predictions("values", item) if isinstance(item, Mapping) else find_contender(item, {})

    if isinstance(submissions, Mapping):
        return [replace(contender(item), name=str(label)) for label, item in submissions.items()]
    return list(map(contender, several(submissions)))


def name_of(function: Any) -> str:
    return getattr(getattr(function, "func", function), "__name__", "function")


def measures_with_settings(measures: Any, settings: Mapping[str, Any]) -> dict[str, tuple[Any, dict[str, Any]]]:
    """By label: a built-in measure's name or a function, with those of `settings` that it has, and its own."""
    items = list(
        measures.items() if isinstance(measures, Mapping) else ((name_of(m) if callable(m) else m, m) for m in measures)
    )
    if len(dict(items)) < len(items):
        raise InputError("Two of the measures have one name. Give a dict from a name of your choice to each.")
    found = {}
    for label, item in items:
        measure, own = (item, {}) if callable(item) else split_settings(str(item), CATALOGUE.__contains__)
        parameters = inspect.signature(measure if callable(measure) else measure_module(measure).complexity).parameters
        takes_any = len(items) == 1 or any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
        found[label] = measure, {key: value for key, value in settings.items() if takes_any or key in parameters} | own
    if unknown := [key for key in settings if not any(key in given for _, given in found.values())]:
        raise InputError(f"None of the measures has a setting {unknown[0]!r}. Check its spelling, or leave it out.")
    return found
