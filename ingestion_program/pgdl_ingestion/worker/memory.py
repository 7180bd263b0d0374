"""Gives back what a model used, and measures what the worker still holds."""

import tensorflow as tf

from .host_memory import release_host_memory


def release_memory() -> int:
    """Returns the bytes in use afterwards, on the host and the GPU together."""
    tf.keras.backend.clear_session()
    host = release_host_memory()
    if tf.config.list_physical_devices("GPU") and hasattr(tf.config.experimental, "get_memory_info"):
        return host + tf.config.experimental.get_memory_info("GPU:0")["current"]
    return host
