"""One layer of a config as the builders see it, and the moves between Keras's order of axes and PyTorch's."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Callable, Tuple

import numpy as np
import torch
from torch import nn

from .modules import Call

Shape = Tuple[int, ...]  # of one example, in Keras's order


@dataclass
class Part:
    definition: dict[str, Any]
    shapes: list[Shape]  # of its inputs
    take: Callable[..., list[np.ndarray]]  # its arrays, which must have the shapes given
    keeps_torch_order: bool = False  # of a Flatten whose readers will order their weights to suit it
    feature_order: np.ndarray | None = None  # of such a reader: for each of PyTorch's features, Keras's index

    @property
    def name(self) -> str:
        return self.definition["layer_name"]

    @property
    def shape(self) -> Shape:
        return self.shapes[0]

    def get(self, key: str, default: Any = None) -> Any:
        return default if self.definition.get(key) is None else self.definition[key]

    def sizes(self, key: str, default: Any = 1) -> tuple[int, ...]:
        """One for each spatial axis."""
        return tuple(np.broadcast_to(self.get(key, default), len(self.shape) - 1).tolist())

    def axes(self, key: str) -> list[int]:
        """Counted from the batch's, as in Keras."""
        return sorted(axis % (len(self.shape) + 1) for axis in np.ravel(self.get(key, -1)).tolist())


def torch_axis(axis: int, shape: Shape) -> int:
    return 1 if axis == len(shape) else axis + 1


def channels_last(shape: Shape) -> list[nn.Module]:
    return [Call("movedim", 1, -1)] if len(shape) > 1 else []


def channels_first(shape: Shape) -> list[nn.Module]:
    return [Call("movedim", -1, 1)] if len(shape) > 1 else []


def on_last_axis(module: nn.Module, shape: Shape) -> list[nn.Module]:
    return [*channels_last(shape), module, *channels_first(shape)]


def load(module: nn.Module, **arrays: np.ndarray | None) -> nn.Module:
    """None takes a parameter away."""
    for name, array in arrays.items():
        if array is None:
            setattr(module, name, None)
        else:
            getattr(module, name).data = torch.from_numpy(np.array(array, np.float32, order="C"))
    return module
