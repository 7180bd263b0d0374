"""Arguments that several functions take."""

import contextlib
import inspect
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from pgdl.studies.contenders import Contender, Function, Predictions, find_contender
from pgdl.submissions.catalogue import measure_module
from pgdl.submissions.in_process import complexity_in
from pgdl.submissions.staging import find_measure, stage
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


def name_of(measure: Any) -> str:
    return getattr(getattr(measure, "func", measure), "__name__", "function") if callable(measure) else str(measure)


def measures_with_settings(measures: Any, settings: Mapping[str, Any]) -> dict[str, tuple[Any, str | None, Any]]:
    """By label: a built-in name, a submission or a function; its variant; and those settings that it has."""
    pairs = measures.items() if isinstance(measures, Mapping) else ((name_of(own), own) for own in measures)
    if len(dict(items := list(pairs))) < len(items):
        raise InputError("Two of the measures have one name. Give a dict from a name of your choice to each.")
    found = {}
    for label, item in items:
        measure, variant, own = (item, None, {}) if callable(item) else find_measure(item)
        measure = stage(measure.absolute()) if isinstance(measure, Path) else measure
        known = _settings_of(measure, settings) if settings and items[1:] else settings
        found[label] = measure, variant, {key: settings[key] for key in known} | own
    if unknown := [key for key in settings if not any(key in given for *_, given in found.values())]:
        raise InputError(f"None of the measures has a setting {unknown[0]!r}. Check its spelling, or leave it out.")
    return found


def _settings_of(measure: Any, names: Iterable[str]) -> list[str]:
    function = measure_module(measure).complexity if isinstance(measure, str) else measure
    with contextlib.nullcontext(function) if callable(function) else complexity_in(measure) as complexity:
        parameters = inspect.signature(complexity).parameters
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    return [name for name in names if takes_any or name in parameters]
