"""A model's folder, read for either framework."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from ..files import InputError
from .config import read_config
from .weights import read_weights


class ModelFiles:
    def __init__(self, folder: Path) -> None:
        self.config, self.weights_path = folder / "config.json", folder / "weights.hdf5"
        self.layers, self.input_shape = read_config(self.config)
        self.weights = read_weights(self.weights_path)
        _refuse_oversized(self.layers, self.weights, self.weights_path)

    def initial_weights(self) -> tuple[list[list[np.ndarray]] | None, str]:
        """With a warning, if they are there and have to be left out."""
        path = self.weights_path.with_name("weights_init.hdf5")
        if not path.exists():
            return None, ""
        initial = read_weights(path)
        try:
            require_fit([[array.shape for array in layer] for layer in self.weights], initial, path)
        except InputError as error:
            return None, f"{error} As in the 2020 kit, the model runs without initial_weights."
        return initial, ""


def _refuse_oversized(layers: list[dict[str, Any]], weights: list[list[np.ndarray]], path: Path) -> None:
    """Building allocates what the config asks for, so a mistyped width must be caught first."""
    widest = max((size for layer in weights for array in layer for size in array.shape), default=0)
    for layer in layers:
        width = layer.get("units", layer.get("filters"))
        if isinstance(width, int) and width > widest:
            raise misfit(path, f"the config has a layer of width {width}, the file none above {widest}")


def require_fit(shapes: list[list[tuple[int, ...]]], weights: list[list[np.ndarray]], path: Path) -> None:
    if len(shapes) != len(weights):
        raise misfit(path, f"the config has {len(shapes)} layers with weights, the file {len(weights)}")
    for index, (needed, arrays) in enumerate(zip(shapes, weights)):
        found = [array.shape for array in arrays]
        if needed != found:
            raise misfit(path, f"weighted layer {index} needs shapes {needed}, the file has {found}")


def misfit(path: Path, cause: str) -> InputError:
    return InputError(f"{path}: the weights do not fit config.json: {cause}. Use the files of one model.")
