"""The PyTorch back end. Nothing here imports TensorFlow."""

from __future__ import annotations

from pathlib import Path
from typing import Any, NamedTuple

import torch

from ..backend import release_host_memory
from .models import load_model
from .precision import Precision
from .shards import ShardDataset

__all__ = ["current_settings", "load_dataset", "load_model", "release_memory", "start"]


class TorchSettings(NamedTuple):
    dtype: torch.dtype
    device: torch.device
    gradients: bool
    precision: Precision

    def apply(self) -> None:
        torch.set_default_dtype(self.dtype)
        if torch.get_default_device() != self.device:
            torch.set_default_device(self.device)
        torch.set_grad_enabled(self.gradients)
        self.precision.apply()


def current_settings() -> TorchSettings:
    return TorchSettings(
        torch.get_default_dtype(), torch.get_default_device(), torch.is_grad_enabled(), Precision.current()
    )


def start(wanted_keras: int) -> str:
    Precision().apply()
    device = f"GPU {torch.cuda.get_device_name()}" if torch.cuda.is_available() else "CPU"
    return f"{device} (PyTorch {torch.__version__})"


def load_dataset(shards: list[Path]) -> Any:
    return ShardDataset(shards)


def release_memory() -> int:
    return release_host_memory() + (torch.cuda.memory_allocated() if torch.cuda.is_available() else 0)
