"""The back end for a study whose own function loads each model. It starts no framework, and sets nothing in one."""

from __future__ import annotations

import contextlib
import os
import sys
import time
import types
from pathlib import Path
from typing import Any, Callable, Iterator, Sequence

from ..files import InputError
from ..reads import is_installed
from .backend import release_host_memory

_OURS = ("pgdl", "pgdl_ingestion", "pgdl_measures", "pgdl_scoring", "complexity", "__main__", "__mp_main__")
_STARTED = time.time()

release_memory = release_host_memory


def start(wanted_keras: int) -> str:
    return ""


def current_settings() -> Any:
    return types.SimpleNamespace(apply=lambda: None)


def import_function(file: Path, name: str) -> Callable[..., Any]:
    """It may import its neighbours, and what lies in the working directory."""
    sys.path[:0] = [str(file.resolve().parent), os.getcwd()]
    sys.dont_write_bytecode = True  # Python would take an edit within the same second for no edit
    module = types.ModuleType(file.stem)
    module.__file__ = str(file)
    sys.modules.setdefault(file.stem, module)
    exec(compile(file.read_bytes(), str(file), "exec", dont_inherit=True), vars(module))
    function = getattr(module, name, None)
    if not callable(function):
        raise InputError(f"has no function {name}. Define it, or give its name after the colon.")
    return function


@contextlib.contextmanager
def forgetting_imports() -> Iterator[None]:
    """Around `import_function` in a process that lives on, so that a later call sees the user's edits."""
    path, modules, bytecode = list(sys.path), set(sys.modules), sys.dont_write_bytecode
    try:
        yield
    finally:
        local = set(local_modules(*map(Path, set(sys.path) - set(path)), Path.cwd()))
        for name in set(sys.modules) - modules:
            if os.path.abspath(str(getattr(sys.modules[name], "__dict__", {}).get("__file__"))) in local:
                del sys.modules[name]
        sys.path[:], sys.dont_write_bytecode = path, bytecode


def open_loader(backend: Any, shards: Sequence[Any], function: Any, file: Any) -> Callable[[Any], tuple[Any, Any, str]]:
    """A function from a row to its model, its training data and any warning."""
    dataset = None if function else backend.load_dataset(list(map(Path, shards)))
    load = import_function(Path(file), function) if file else function

    def load_row(row: Any) -> tuple[Any, Any, str]:
        if load is None:
            model, warning = backend.load_model(Path(row))
            return model, dataset, warning
        loaded = load(dict(row))
        if not (isinstance(loaded, (tuple, list)) and len(loaded) == 2):
            raise InputError(f"it returned a {type(loaded).__name__}. Return the pair (model, train_data).")
        return loaded[0], loaded[1], ""

    return load_row


def local_modules(*folders: Path) -> list[str]:
    """The files of all that is imported and not installed, but for what libraries generate outside `folders`."""
    own, found = tuple(os.path.join(folder, "") for folder in folders), set()
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__")
        if not isinstance(file, str) or name.split(".")[0] in _OURS or name.startswith("__autograph"):
            continue
        file = os.path.abspath(file)
        is_local = not is_installed(file) and os.path.isfile(file)
        if is_local and (file.startswith(own) or os.path.getctime(file) < _STARTED):
            found.add(file)
    return sorted(found)
