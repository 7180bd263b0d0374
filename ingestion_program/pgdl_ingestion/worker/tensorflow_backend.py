"""The TensorFlow back end."""

import tensorflow as tf

from ..files import InputError
from .backend import release_host_memory
from .dataset import load_dataset
from .models import load_model
from .settings import KerasSettings

__all__ = ["current_settings", "load_dataset", "load_model", "release_memory", "start"]

current_settings = KerasSettings.current


def start(wanted_keras: int) -> str:
    KerasSettings().apply()
    keras = 3 if hasattr(tf.keras, "ops") else 2
    if keras != wanted_keras:
        raise InputError(f"its TensorFlow {tf.__version__} has no Keras {wanted_keras}. Use --keras {keras}.")
    gpus = tf.config.list_physical_devices("GPU")
    if not gpus:
        device = "CPU"
    elif hasattr(tf.config.experimental, "get_device_details"):
        device = "GPU " + tf.config.experimental.get_device_details(gpus[0]).get("device_name", gpus[0].name)
    else:
        device = "GPU"
    return f"{device} (TensorFlow {tf.__version__}, Keras {keras})"


def release_memory() -> int:
    """Returns the bytes in use afterwards, on the host and the GPU together."""
    tf.keras.backend.clear_session()
    host = release_host_memory()
    if tf.config.list_physical_devices("GPU") and hasattr(tf.config.experimental, "get_memory_info"):
        return host + tf.config.experimental.get_memory_info("GPU:0")["current"]
    return host
