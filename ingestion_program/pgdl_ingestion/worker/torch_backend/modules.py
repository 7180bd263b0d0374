"""The few modules that torch.nn lacks. None has any state but what it shows."""

from __future__ import annotations

import functools
from typing import Any, Sequence

import torch
from torch import nn


class Graph(nn.Module):
    """Its children are the config's layers, named by their indices. `calls` lists each call's child and inputs."""

    def __init__(self, layers: dict[int, nn.Module], calls: list[tuple[int, list[int]]]) -> None:
        super().__init__()
        self.calls = calls
        for index, layer in layers.items():
            self.add_module(str(index), layer)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        outputs = [x]
        for child, inputs in self.calls:
            outputs.append(getattr(self, str(child))(*(outputs[source + 1] for source in inputs)))
        return outputs[-1]


class Merge(nn.Module):
    def __init__(self, operation: str, dim: int = 1) -> None:
        super().__init__()
        self.operation, self.dim = operation, dim

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        if self.operation == "concatenate":
            return torch.cat(inputs, self.dim)
        if self.operation == "average":
            return functools.reduce(torch.add, inputs) / len(inputs)
        return functools.reduce(getattr(torch, self.operation), inputs)

    def extra_repr(self) -> str:
        return self.operation


class Call(nn.Module):
    """A method of the tensor, with fixed arguments."""

    def __init__(self, method: str, *arguments: Any) -> None:
        super().__init__()
        self.method, self.arguments = method, arguments

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return getattr(x, self.method)(*self.arguments)

    def extra_repr(self) -> str:
        return f"{self.method}{self.arguments}"


class Pad(nn.Module):
    def __init__(self, padding: Sequence[int], mode: str = "constant") -> None:
        super().__init__()
        self.padding, self.mode = tuple(padding), mode

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return nn.functional.pad(x, self.padding, self.mode)

    def extra_repr(self) -> str:
        return f"{self.padding}, {self.mode}"


class Affine(nn.Module):
    """scale * x + offset. The one that `learnt` names, if any, is a parameter."""

    scale: torch.Tensor
    offset: torch.Tensor

    def __init__(self, scale: torch.Tensor, offset: torch.Tensor, learnt: str = "") -> None:
        super().__init__()
        for name, tensor in (("scale", scale), ("offset", offset)):
            if name == learnt:
                self.register_parameter(name, nn.Parameter(tensor))
            else:
                self.register_buffer(name, tensor, persistent=False)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.scale * x + self.offset
