"""The TensorFlow back end."""

from .dataset import load_dataset
from .device import describe_device
from .memory import release_memory
from .models import load_model
from .settings import KerasSettings

__all__ = ["current_settings", "describe_device", "load_dataset", "load_model", "release_memory"]

current_settings = KerasSettings.current

KerasSettings().apply()
