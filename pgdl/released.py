"""Keeps every name that a release had importable from the path that it had then."""

import importlib
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# A released module that is gone, and the modules that now hold its names. All are relative to pgdl.
# One that is still there imports the names that have left it.
HOMES = {
    "catalogue": ["submissions.catalogue"],
    "checking": ["submissions.checking"],
    "cluster": ["evaluation.cluster"],
    "console": ["commands.console"],
    "data": [],
    "data.fetching": ["tasks.fetching"],
    "data.official": ["tasks.official"],
    "data.remote": ["tasks.remote"],
    "data.validation": ["tasks.validation"],
    "figures": ["studies.figures"],
    "history": ["evaluation.attempts", "tasks.aside"],
    "imports": ["submissions.imports"],
    "inspection": ["studies.inspection"],
    "packing": ["submissions.packing"],
    "publishing": ["tasks.publishing"],
    "running": ["evaluation.running"],
    "selection": ["tasks.selection"],
    "staging": ["submissions.staging"],
    "sweeping": ["evaluation.sweeping"],
    "textbook": ["studies.textbook"],
    "zoo.sources": ["tasks.sources"],
    "zoo.writing": ["tasks.writing"],
}


def old_submodule(name: str) -> ModuleType:
    """For `pgdl.history` after a bare `import pgdl`."""
    if name not in (*HOMES, "in_process"):
        raise AttributeError(f"module 'pgdl' has no attribute {name!r}")
    return importlib.import_module(f"pgdl.{name}")


class OldPaths:
    """An import hook. A module that moved whole is the same object under both paths."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> ModuleSpec | None:
        if not name.startswith("pgdl.") or name.removeprefix("pgdl.") not in HOMES:
            return None
        return ModuleSpec(name, self, is_package=not HOMES[name.removeprefix("pgdl.")])  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        homes = [importlib.import_module(f"pgdl.{home}") for home in HOMES[module.__name__.removeprefix("pgdl.")]]
        if len(homes) == 1:
            sys.modules[module.__name__] = homes[0]
        else:
            vars(module).update({key: item for home in homes for key, item in vars(home).items() if key[0] != "_"})
