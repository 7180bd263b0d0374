"""A user's checkpoint, of either framework, as a description and the logits that it must reproduce."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from pgdl.tasks.importing.description import Checkpoint, Weights
from pgdl.tasks.importing.from_keras import describe_keras
from pgdl.tasks.importing.keras_files import load_checkpoint
from pgdl_ingestion.files import InputError
from pgdl_ingestion.frameworks import TORCH_IS_MISSING
from pgdl_measures.data.readers.checks import fitted_shape
from pgdl_measures.network import predict_logits
from pgdl_measures.networks.choosing import input_shape

_TORCH_SUFFIXES = (".pt", ".pth", ".pt2", ".ckpt", ".bin", ".tar")


class Reader(Protocol):
    source: bytes  # what else decides the models, beside their files

    def examples(self, inputs: np.ndarray, first: Path, settings: Mapping[str, Any]) -> np.ndarray: ...
    def read(self, path: Path, initial: Path | None, inputs: np.ndarray, settings: Mapping[str, Any]) -> Checkpoint: ...


def choose_reader(paths: Sequence[Path], model: str | None, images: bool) -> Reader:
    """By the suffixes. `images` says that the examples were read from image files."""
    is_torch = {path.suffix.lower() in _TORCH_SUFFIXES: path for path in paths}
    if len(is_torch) > 1:
        raise InputError(f"{is_torch[True]} is PyTorch's and {is_torch[False]} is not. Import each kind as a task.")
    if not (model or True in is_torch):
        return KerasReader()
    try:
        from pgdl.tasks.importing.pytorch.files import TorchReader
    except ModuleNotFoundError:
        raise InputError(f"{paths[0]}: importing it needs PyTorch. {TORCH_IS_MISSING}") from None
    return TorchReader(model, images)


class KerasReader:
    source = b""

    def examples(self, inputs: np.ndarray, first: Path, settings: Mapping[str, Any]) -> np.ndarray:
        """`inputs` as the task will hold them."""
        return inputs.reshape(-1, *fitted_shape(inputs.shape[1:], input_shape(load_checkpoint(first))))

    def read(self, path: Path, initial: Path | None, inputs: np.ndarray, settings: Mapping[str, Any]) -> Checkpoint:
        model = load_checkpoint(path)
        if fitted_shape(inputs.shape[1:], input_shape(model)) != inputs.shape[1:]:
            raise InputError(
                f"takes inputs of the shape {input_shape(model)}, unlike the first checkpoint. "
                "Import each input shape as a task of its own"
            )
        description, layers = describe_keras(model, inputs.shape[1:])
        if len(model.outputs[0].shape) > 2:
            description.add("Flatten", [len(description.layers) - 1])
        is_half = any(layer.compute_dtype in ("float16", "bfloat16") for layer in layers)
        initial_weights = None if initial is None else _initial_weights(model, layers, initial, path)
        return Checkpoint(description, initial_weights, predict_logits(model, inputs).numpy(), 0.1 if is_half else 1e-3)


def _initial_weights(model: Any, layers: list[Any], path: Path, trained: Path) -> Weights:
    try:
        arrays = load_checkpoint(path, like=load_checkpoint(trained)).get_weights()
    except InputError as error:
        raise InputError(f"its initial checkpoint {path} {error}") from None
    if [array.shape for array in arrays] != [tuple(variable.shape) for variable in model.weights]:
        raise InputError(f"its initial checkpoint {path} is of another architecture. Correct the table")
    by_variable = {id(variable): array for variable, array in zip(model.weights, arrays, strict=True)}
    return [[by_variable[id(variable)] for variable in layer.weights] for layer in layers]
