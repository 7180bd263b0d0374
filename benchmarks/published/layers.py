"""A PyTorch network from a state dict and a line such as "conv relu pool, 3x block relu, conv:stride=2 mean dense".

The line gives only the order of the layers. Each layer takes the next weights of its kind, and its sizes from them.
Commas only end what "3x" repeats.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import nn

Tensors = dict[str, torch.Tensor]


def read_network(path: Path, line: str, key: str | None = None) -> nn.Module:
    """`key` is where a checkpoint keeps its state dict."""
    stored = torch.load(path, map_location="cpu", weights_only=True)
    weights = Weights(stored[key] if key else stored)
    network = nn.Sequential(*(_LAYERS[name](weights, **options) for name, options in _words(line)))
    if unused := [kind for kind, queue in weights.queues.items() if queue]:
        raise ValueError(f"{line!r} leaves weights unused: {', '.join(unused)}.")
    return network.eval()


def _words(line: str) -> Iterator[tuple[str, dict[str, Any]]]:
    for phrase in line.split(", "):
        words = phrase.split()
        repeats = int(words.pop(0)[:-1]) if re.fullmatch(r"\d+x", words[0]) else 1
        for word in words * repeats:
            name, *options = word.split(":")
            pairs = (option.split("=") for option in options)
            yield name, {option: int(value) if value.isdigit() else value for option, value in pairs}


class Weights:
    """A state dict as one queue for each kind of layer, since authors declare their layers in any order of kinds."""

    def __init__(self, state: Tensors) -> None:
        self.queues: dict[str, list[Any]] = defaultdict(list)
        modules: dict[str, Tensors] = defaultdict(dict)
        for name, tensor in state.items():
            if match := re.fullmatch(r"(.*?)\.((?:in_proj_|out_proj\.)?(?:weight|bias)|running_\w+)", name):
                modules[match[1]][match[2]] = tensor
            elif tensor.ndim:  # the rest are batch norm's counters
                self.queues["class token" if tensor.shape[1] == 1 else "positions"].append(tensor)
        for tensors in modules.values():
            if "in_proj_weight" in tensors:
                kind = "attention"
            else:
                kind = "bn" if "running_mean" in tensors else {1: "norm", 2: "dense", 4: "conv"}[tensors["weight"].ndim]
            self.queues[kind].append(tensors)

    def conv(self, stride: int = 1, padding: int | None = None, dilation: int = 1, depthwise: int = 0) -> nn.Module:
        """The padding keeps the size, unless it is given."""
        tensors = self.queues["conv"].pop(0)
        outputs, inputs, size, _ = tensors["weight"].shape
        groups, padding = outputs if depthwise else 1, dilation * (size // 2) if padding is None else padding
        layer = nn.Conv2d(inputs * groups, outputs, size, stride, padding, dilation, groups, "bias" in tensors)
        return _filled(layer, tensors)

    def dense(self) -> nn.Module:
        tensors = self.queues["dense"].pop(0)
        return _filled(nn.Linear(*reversed(tensors["weight"].shape)), tensors)

    def bn(self, axes: int = 2) -> nn.Module:
        tensors = self.queues["bn"].pop(0)
        return _filled((nn.BatchNorm2d if axes else nn.BatchNorm1d)(len(tensors["weight"])), tensors)

    def norm(self) -> nn.Module:
        tensors = self.queues["norm"].pop(0)
        return _filled(nn.LayerNorm(len(tensors["weight"])), tensors)

    def attention(self, heads: int) -> nn.Module:
        tensors = self.queues["attention"].pop(0)
        return _filled(nn.MultiheadAttention(len(tensors["out_proj.bias"]), heads, batch_first=True), tensors)


def _filled(layer: nn.Module, tensors: Tensors) -> nn.Module:
    layer.load_state_dict(tensors)
    return layer


class Block(nn.Module):
    """A residual block, without its last ReLU. A "subsample" or "average" shortcut fills new channels with zeros."""

    def __init__(self, weights: Weights, stride: int = 1, shortcut: str = "") -> None:
        super().__init__()
        self.branch = nn.Sequential(weights.conv(stride), weights.bn(), nn.ReLU(), weights.conv(), weights.bn())
        if shortcut == "project":
            self.shortcut = nn.Sequential(weights.conv(stride), weights.bn())
        else:
            self.shortcut = nn.AvgPool2d({"subsample": 1, "average": 2}[shortcut], 2) if shortcut else nn.Identity()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        change, kept = self.branch(x), self.shortcut(x)
        missing = (change.shape[1] - kept.shape[1]) // 2
        return change + (F.pad(kept, (0, 0, 0, 0, missing, missing)) if missing else kept)


class Tokens(nn.Module):
    """A vision transformer's input: the class token, then the patches, each with its position added."""

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        self.first, self.positions = (nn.Parameter(weights.queues[kind].pop()) for kind in ("class token", "positions"))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.cat([self.first.expand(len(x), -1, -1), x.flatten(2).transpose(1, 2)], 1) + self.positions


class Encoder(nn.Module):
    """A transformer's layer, which normalises "before" or "after" each of its two residual steps."""

    def __init__(self, weights: Weights, heads: int, norm: str = "before", activation: str = "gelu") -> None:
        super().__init__()
        self.norms_first, self.attention = norm == "before", weights.attention(heads)
        self.norm1, self.norm2 = weights.norm(), weights.norm()
        self.mlp = nn.Sequential(weights.dense(), _LAYERS[activation](weights), weights.dense())

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        for norm, step in ((self.norm1, self._attend), (self.norm2, self.mlp)):
            x = x + step(norm(x)) if self.norms_first else norm(x + step(x))
        return x

    def _attend(self, x: torch.Tensor) -> torch.Tensor:
        return self.attention(x, x, x, need_weights=False)[0]


class FirstToken(nn.Module):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x[:, 0]


_LAYERS: dict[str, Any] = {
    "conv": Weights.conv,
    "dense": Weights.dense,
    "bn": Weights.bn,
    "norm": Weights.norm,
    "block": Block,
    "tokens": Tokens,
    "encoder": Encoder,
    "first": lambda _: FirstToken(),
    "relu": lambda _: nn.ReLU(),
    "gelu": lambda _: nn.GELU(),
    "pool": lambda _: nn.MaxPool2d(2),
    "flatten": lambda _: nn.Flatten(),
    "mean": lambda _: nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten()),
}
