"""Follows PyTorch's tensors into Keras layers, whose axes may stand in another order."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pgdl.tasks.importing.description import Description

Axes = tuple[int, ...]


class Untranslatable(Exception):
    """Its text completes the operation's name."""


@dataclass(frozen=True)
class Tensor:
    """One that depends on the input. Axes are counted as in PyTorch, from the batch's."""

    layer: int
    shape: tuple[int, ...]  # PyTorch's, with the batch
    axes: Axes  # for each of the Keras tensor's axes after the batch, PyTorch's
    feature_order: np.ndarray | None = None  # after a flatten: for each of Keras's features, PyTorch's index

    def keras_shape(self, axes: Axes | None = None) -> list[int]:
        return [self.shape[axis] for axis in axes or self.axes]

    def keras_axis(self, axis: int) -> int:
        if axis % len(self.shape) == 0:
            raise Untranslatable("across the batch")
        return self.axes.index(axis % len(self.shape)) + 1


@dataclass(frozen=True)
class Constant:
    """A tensor that does not depend on the input."""

    array: np.ndarray
    is_learnt: bool


def in_order(rank: int) -> Axes:
    return tuple(range(1, rank))


def channels_last(rank: int) -> Axes:
    return (*range(2, rank), 1)


class Writer:
    def __init__(self, description: Description) -> None:
        self.description = description

    def then(self, x: Tensor, name: str, weights: list[Any] | None = None, **arguments: Any) -> Tensor:
        """Its shape is still `x`'s. The interpreter sets each operation's final one."""
        arrays = [
            weight.array if isinstance(weight, Constant) else weight for weight in weights or [] if weight is not None
        ]
        return replace(x, layer=self.description.add(name, [x.layer], arrays, **arguments))

    def arranged(self, x: Tensor, axes: Axes) -> Tensor:
        """The same tensor, with its Keras axes in this order."""
        if self.moves_entries(x, axes):
            x = self.then(x, "Permute", dims=[x.axes.index(axis) + 1 for axis in axes])
        elif x.keras_shape(axes) != x.keras_shape():
            x = self.then(x, "Reshape", target_shape=x.keras_shape(axes))
        return replace(x, axes=axes)

    @staticmethod
    def moves_entries(x: Tensor, axes: Axes) -> bool:
        return [axis for axis in axes if x.shape[axis] > 1] != [axis for axis in x.axes if x.shape[axis] > 1]

    def as_image(self, x: Tensor) -> Tensor:
        return self.arranged(x, channels_last(len(x.shape)))

    def ending_in(self, x: Tensor, axis: int) -> Tensor:
        axis %= len(x.shape)
        return self.arranged(x, (*(other for other in x.axes if other != axis), axis))
