"""Gives back what a model used, and measures what the worker still holds."""

import ctypes
import gc
import resource
import sys
from pathlib import Path

import tensorflow as tf


def release_memory() -> int:
    """Returns the bytes in use afterwards, on the host and the GPU together."""
    tf.keras.backend.clear_session()
    gc.collect()
    if sys.platform == "linux":
        libc = ctypes.CDLL(None)
        if hasattr(libc, "malloc_trim"):  # glibc keeps freed pages, which would look like a leak
            libc.malloc_trim(0)
        host = int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()
    else:
        host = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    if tf.config.list_physical_devices("GPU") and hasattr(tf.config.experimental, "get_memory_info"):
        return host + tf.config.experimental.get_memory_info("GPU:0")["current"]
    return host
