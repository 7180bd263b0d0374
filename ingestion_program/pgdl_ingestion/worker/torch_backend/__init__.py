"""The PyTorch back end. Nothing here imports TensorFlow."""

from __future__ import annotations

from pathlib import Path
from typing import Any, NamedTuple

import torch

from ..host_memory import release_host_memory
from .models import load_model
from .shards import ShardDataset

__all__ = ["current_settings", "describe_device", "load_dataset", "load_model", "release_memory"]


class TorchSettings(NamedTuple):
    dtype: torch.dtype
    device: torch.device
    gradients: bool
    matmul_precision: str
    convolution_tf32: bool

    def apply(self) -> None:
        torch.set_default_dtype(self.dtype)
        if torch.get_default_device() != self.device:
            torch.set_default_device(self.device)
        torch.set_grad_enabled(self.gradients)
        torch.set_float32_matmul_precision(self.matmul_precision)
        torch.backends.cudnn.allow_tf32 = self.convolution_tf32


def current_settings() -> TorchSettings:
    precisions = torch.get_float32_matmul_precision(), torch.backends.cudnn.allow_tf32
    return TorchSettings(torch.get_default_dtype(), torch.get_default_device(), torch.is_grad_enabled(), *precisions)


def describe_device(wanted_keras: int) -> str:
    torch.backends.cudnn.allow_tf32 = False  # it would cost the logits their fourth digit
    device = f"GPU {torch.cuda.get_device_name()}" if torch.cuda.is_available() else "CPU"
    return f"{device} (PyTorch {torch.__version__})"


def load_dataset(shards: list[Path]) -> Any:
    return ShardDataset(shards)


def release_memory() -> int:
    return release_host_memory() + (torch.cuda.memory_allocated() if torch.cuda.is_available() else 0)
