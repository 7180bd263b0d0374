"""What the worker needs of a framework: a device, a dataset, a model, and their release."""

from __future__ import annotations

import importlib
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from typing import Protocol
else:
    Protocol = object  # Python 3.7 has none


class Backend(Protocol):
    def start(self, wanted_keras: int) -> str:
        """Sets the framework's globals for a worker, and describes the device. A notebook keeps its own."""

    def load_dataset(self, shards: list[Path]) -> Any: ...

    def load_model(self, folder: Path) -> tuple[Any, str]:
        """The trained model, and any warning."""

    def current_settings(self) -> Any:
        """The framework's globals that can change a value, with an `apply` method that restores them."""

    def release_memory(self) -> int:
        """Returns the bytes in use afterwards."""


def load_backend(framework: str) -> Backend:
    """Each is a module with the functions above."""
    return importlib.import_module(f"{__package__}.{framework}_backend")
