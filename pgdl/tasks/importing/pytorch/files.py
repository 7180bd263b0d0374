"""PyTorch checkpoints for `pgdl data import`: exported programs, and state dicts with their model's code."""

import inspect
import pickle
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.export.passes

from pgdl.tables.names import plain
from pgdl.tasks.importing.description import Checkpoint
from pgdl.tasks.importing.pytorch.translation import is_channels_first, translate
from pgdl_ingestion.files import InputError
from pgdl_ingestion.worker.loader_backend import import_function
from pgdl_ingestion.worker.weights import MAX_WEIGHT_BYTES

_STATE_KEYS = ("state_dict", "model_state_dict", "model", "model_state", "net")
_PREFIXES = ("module.", "_orig_mod.", "model.", "net.")


class TorchReader:
    """With `images`, the examples come with their channels last, and otherwise as the models take them."""

    def __init__(self, model: str | None, images: bool) -> None:
        self._build: Callable[..., Any] | None
        self._build, self.source = _load_function(model) if model else (None, b"")
        self._images, self._channels_first = images, True

    def examples(self, inputs: np.ndarray, first: Path, settings: Mapping[str, Any]) -> np.ndarray:
        """`inputs` as the task will hold them, with their channels last."""
        self._channels_first = self._images or is_channels_first(inputs.shape[1:])
        return np.moveaxis(inputs, 1, -1) if self._channels_first and not self._images else inputs

    def read(self, path: Path, initial: Path | None, inputs: np.ndarray, settings: Mapping[str, Any]) -> Checkpoint:
        model = self._load(path, settings)
        try:
            start = None if initial is None else _state_of(initial, _weights_of(model))
        except InputError as error:
            raise InputError(f"its initial checkpoint {initial} {error}") from None
        return translate(model, inputs, self._channels_first, start)

    def _load(self, path: Path, settings: Mapping[str, Any]) -> Any:
        if path.suffix.lower() == ".pt2":
            return _load_program(path)
        if self._build is None:
            raise InputError("is not an exported .pt2 program. For state dicts, give --model file.py:function")
        model = _call(self._build, settings)
        model.load_state_dict(_state_of(path, model.state_dict()))
        return model


def _weights_of(model: Any) -> Mapping[str, torch.Tensor]:
    return (model.module() if isinstance(model, torch.export.ExportedProgram) else model).state_dict()


def _load_program(path: Path) -> torch.export.ExportedProgram:
    _require_within_limit(path)
    try:
        return torch.export.passes.move_to_device_pass(torch.export.load(path), "cpu")
    except Exception as error:  # it raises many kinds
        raise InputError(
            f"cannot be loaded as an exported program ({str(error)[:200]}). "
            "Export it again with this version of PyTorch"
        ) from None


def _state_of(path: Path, like: Mapping[str, torch.Tensor]) -> Mapping[str, torch.Tensor]:
    """The state dict in a file, however a training script wrapped it. It must have `like`'s names and shapes."""
    state = _weights_of(_load_program(path)) if path.suffix.lower() == ".pt2" else _load_tensors(path)
    while key := next(
        (key for key in _STATE_KEYS if isinstance(state, Mapping) and isinstance(state.get(key), Mapping)), None
    ):
        state = state[key]
    if not isinstance(state, Mapping) or not all(isinstance(value, torch.Tensor) for value in state.values()):
        raise InputError(
            f"holds no state dict, neither alone nor under {', '.join(_STATE_KEYS)}. "
            "Save model.state_dict() with torch.save"
        )
    counters = {
        name: value for name, value in like.items() if name.endswith("num_batches_tracked")
    }  # old files lack them
    while {*state, *counters} != set(like) and (
        prefix := next((p for p in _PREFIXES if state and all(name.startswith(p) for name in state)), None)
    ):
        state = {name.removeprefix(prefix): value for name, value in state.items()}
    state = {**counters, **state}
    if misfits := sorted(
        name
        for name in {*state, *like}
        if name not in state or name not in like or state[name].shape != like[name].shape
    ):
        raise InputError(
            f"does not fit the model that was built for its row, at {', '.join(misfits[:3])}. "
            "Check the row's hyperparameters and the --model function"
        )
    return state


def _load_tensors(path: Path) -> Any:
    _require_within_limit(path)
    try:
        return torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, IndexError, KeyError, OSError, ValueError):
        raise InputError(
            "is damaged, or holds more than tensors and could run code. Save model.state_dict() with torch.save"
        ) from None


def _require_within_limit(path: Path) -> None:
    size = path.stat().st_size
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
    if size > MAX_WEIGHT_BYTES:
        raise InputError("is beyond the limit of 8 GB. Save the weights without the optimizer's state")


def _load_function(where: str) -> tuple[Callable[..., Any], bytes]:
    file, _, name = where.rpartition(":")
    path = Path(file).expanduser()
    if not (name.isidentifier() and path.is_file()):
        raise InputError(f"--model {where}: give a file that exists and a function in it, as in models.py:build.")
    try:
        function = import_function(path, name)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except Exception as error:
        raise InputError(f"{path}: cannot be imported ({type(error).__name__}: {error}).") from None
    return function, name.encode() + path.read_bytes()


def _call(build: Callable[..., Any], settings: Mapping[str, Any]) -> torch.nn.Module:
    """If its one argument is not named after a column, it gets them all, as a dict. Otherwise they go by name."""
    named = {**{plain(name): value for name, value in settings.items()}, **settings}
    parameters = inspect.signature(build).parameters
    takes_all = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    required = [
        name
        for name, p in parameters.items()
        if p.default is p.empty and p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)
    ]
    try:
        if len(required) == 1 and required[0] not in named:
            model = build(named)
        else:
            model = build(**{name: value for name, value in named.items() if takes_all or name in parameters})
    except Exception as error:
        raise InputError(f"--model fails for its row ({type(error).__name__}: {error})") from None
    if not isinstance(model, torch.nn.Module):
        raise InputError(f"--model returns a {type(model).__name__}, and must return the module. Correct that function")
    return model
