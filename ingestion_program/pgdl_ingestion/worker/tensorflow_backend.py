"""The TensorFlow back end."""

from .dataset import load_dataset
from .device import describe_device
from .memory import release_memory
from .models import load_model
from .settings import KerasSettings

__all__ = ["current_settings", "load_dataset", "load_model", "release_memory", "start"]

current_settings = KerasSettings.current


def start(wanted_keras: int) -> str:
    KerasSettings().apply()
    return describe_device(wanted_keras)
