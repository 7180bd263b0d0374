"""Loads a submission's `complexity`, with its own code and no other of ours in reach."""

from __future__ import annotations

import functools
import importlib.machinery
import importlib.util
import inspect
import math
import sys
from pathlib import Path
from typing import Any, Callable, Mapping

from ..files import InputError
from ..frameworks import LOADER, TENSORFLOW, framework_named

MAX_VARIANTS = 1000
_NOT_ON_THE_PLATFORM = ("pgdl", "pgdl_measures", "pgdl_scoring")


class _OwnCopiesOnly:
    """An import hook. An installed pgdl_measures would hide that the submission lacks its own."""

    def __init__(self, *folders: Path) -> None:
        self._folders = list(map(str, folders))

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> importlib.machinery.ModuleSpec | None:
        if name not in _NOT_ON_THE_PLATFORM:
            return None
        spec = importlib.machinery.PathFinder.find_spec(name, self._folders)
        if spec is None:
            fix = "`pgdl pack` adds it to a zip" if name == "pgdl_measures" else "the platform does not have it"
            raise ModuleNotFoundError(f"No module named {name!r} in the submission; {fix}", name=name)
        return spec


def load_complexity(folder: Path, staged: Path, settings: dict[str, Any], framework: str) -> Callable[[Any, Any], Any]:
    """`staged` is the submission with the library's modules added. Only `pgdl try` runs another folder than that."""
    if framework != LOADER:  # which never meets the platform, and may use pgdl
        # An editable install puts the project's folders on the path, and the platform has none of them.
        sys.path[:] = [entry for entry in sys.path if not _is_project_folder(Path(entry))]
        sys.meta_path.insert(0, _OwnCopiesOnly(folder, staged))
    sys.path[:0] = dict.fromkeys([str(folder), str(staged)])
    if framework == TENSORFLOW and not (folder / "model_utils.py").exists():
        from . import kit_api

        sys.modules["model_utils"] = kit_api

    spec = importlib.util.spec_from_file_location("complexity", str(folder / "complexity.py"))
    assert spec is not None and spec.loader is not None
    module = sys.modules["complexity"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    if framework not in (LOADER, framework_named(getattr(module, "FRAMEWORK", None))):
        raise InputError('complexity.py must say FRAMEWORK = "torch" in just those words, and not indented.')
    return bind_settings(complexity_of(module), settings, folder)


def complexity_of(module: Any) -> Callable[..., Any]:
    if not callable(getattr(module, "complexity", None)):
        raise InputError("complexity.py has no function `complexity`. Define complexity(model, dataset).")
    return module.complexity


def _is_project_folder(folder: Path) -> bool:
    marks = ("scoring_program/score.py", "pgdl_scoring/../score.py")
    return any((folder / mark).exists() for mark in marks)


def bind_settings(complexity: Callable[..., Any], settings: dict[str, Any], folder: Path) -> Callable[[Any, Any], Any]:
    signature = inspect.signature(complexity)
    parameters = list(signature.parameters.values())
    known = {p.name: p.default for p in parameters[2:] if p.default is not p.empty and p.name != "program_dir"}
    open_ended = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters)
    for key, value in settings.items():
        if key not in known and not open_ended:
            raise InputError(f"there is no setting {key!r}. The settings are: {', '.join(known) or 'none'}.")
        if isinstance(known.get(key), (int, float)) and isinstance(value, str):
            raise InputError(f"the setting {key} needs a value like {known[key]!r}, not the text {value!r}.")
    keywords = {**settings, **({"program_dir": str(folder)} if "program_dir" in signature.parameters else {})}
    try:
        signature.bind(None, None, **keywords)
    except TypeError as error:
        raise InputError(
            f"complexity.py has the wrong signature, complexity{signature}: {error}. "
            "Take (model, dataset), and give any other argument a default."
        ) from None
    return functools.partial(complexity, **keywords)


def as_value(result: Any) -> float | dict[str, float]:
    """One number, or a dict of them: the variants of one idea."""
    if not isinstance(result, Mapping):
        return as_number(result)
    variants = {}
    for key, item in result.items():
        try:
            variants[str(key)] = as_number(item)
        except InputError as error:
            raise InputError(f"for the key {key!r}, {error}") from None
    if not 0 < len(variants) <= MAX_VARIANTS or len(variants) < len(result):
        raise InputError(
            f"complexity returned a dict of {len(result)} entries. Give 1 to {MAX_VARIANTS} distinct names."
        )
    return variants


def variant_of(value: Any, key: str | None) -> Any:
    """The value itself, if there is no key."""
    if key is not None and not (isinstance(value, dict) and key in value):
        found = f"the keys {', '.join(value)}" if isinstance(value, dict) else "one number"
        raise InputError(f"there is no variant {key!r}: the measure returns {found}. Correct the name.")
    return value if key is None else value[key]


def as_number(result: Any) -> float:
    """Python, NumPy, TensorFlow and PyTorch scalars pass. So does an array of one entry, as in the kit."""
    import numpy as np

    if hasattr(result, "requires_grad"):  # PyTorch's, which may be on a GPU or in bfloat16
        result = result.detach().cpu()
        result = result.double() if result.is_floating_point() else result
    try:
        array = np.asarray(result.numpy() if hasattr(result, "numpy") else result)
        if array.size != 1:
            raise InputError(f"complexity returned a non-scalar, of shape {array.shape}. Return one number.")
        if array.dtype.kind in "SUc":
            raise TypeError
        value = float(array.reshape(()))
    except InputError:
        raise
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"complexity returned {repr(result)[:60]}, a non-scalar. Return one number.") from None
    if not math.isfinite(value):
        raise InputError(f"complexity returned {'NaN' if math.isnan(value) else value}. Return a finite number.")
    return value
