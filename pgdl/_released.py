"""Keeps every name that a release had importable from the path that it had then."""

import importlib
import sys
from collections.abc import Sequence
from functools import partial
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

# A released module, and the modules that now hold its names. All are relative to pgdl.
HOMES = {
    "api": ["submissions._catalogue"],
    "catalogue": ["submissions._catalogue"],
    "checking": ["submissions._checking"],
    "cluster": ["evaluation._cluster"],
    "commands.paper": ["studies._paper"],
    "commands.sweep": ["commands._console", "commands.arguments"],
    "console": ["commands._console"],
    "data": [],
    "data.fetching": ["tasks._fetching"],
    "data.official": ["tasks._official"],
    "data.remote": ["tasks._remote"],
    "data.validation": ["tasks._validation"],
    "evaluation": ["evaluation._evaluating", "evaluation._contenders", "submissions._settings"],
    "figures": ["studies._figures"],
    "history": ["evaluation._attempts", "tasks._aside"],
    "imports": ["submissions._imports"],
    "in_process": ["_in_process"],
    "inspection": ["studies._inspection"],
    "packing": ["submissions._packing"],
    "publishing": ["tasks._publishing"],
    "running": ["evaluation._running"],
    "selection": ["tasks._selection"],
    "staging": ["submissions._staging"],
    "sweeping": ["evaluation._sweeping"],
    "textbook": ["studies._textbook"],
    "zoo.sources": ["tasks._sources"],
    "zoo.writing": ["tasks._writing"],
}


def old_submodule(name: str) -> ModuleType:
    """For `pgdl.history` after a bare `import pgdl`."""
    if name not in HOMES:
        raise AttributeError(f"module 'pgdl' has no attribute {name!r}")
    return importlib.import_module(f"pgdl.{name}")


def _homes(module: str) -> list[ModuleType]:
    return [importlib.import_module(f"pgdl.{home}") for home in HOMES[module.removeprefix("pgdl.")]]


def _moved_name(module: str, name: str) -> Any:
    if name == "__all__":  # for `import *`
        return [key for home in (sys.modules[module], *_homes(module)) for key in vars(home) if key[0] != "_"]
    # A private name may be a submodule on its way in, which looking through the homes would import in a circle.
    for home in () if name.startswith("_") else _homes(module):
        if hasattr(home, name):
            return getattr(home, name)
    raise AttributeError(f"module {module!r} has no attribute {name!r}")


class _StillThere(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        vars(module)["__getattr__"] = partial(_moved_name, module.__name__)


class OldPaths:
    """An import hook. A module that moved whole is the same object under both paths."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> ModuleSpec | None:
        if not name.startswith("pgdl.") or name.removeprefix("pgdl.") not in HOMES:
            return None
        spec = PathFinder.find_spec(name, path)
        if spec is not None and spec.origin is not None:
            spec.loader = _StillThere(name, spec.origin)
            return spec
        return ModuleSpec(name, self, is_package=not HOMES[name.removeprefix("pgdl.")])  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        if len(homes := _homes(module.__name__)) == 1:
            sys.modules[module.__name__] = homes[0]
        else:
            vars(module)["__getattr__"] = partial(_moved_name, module.__name__)
