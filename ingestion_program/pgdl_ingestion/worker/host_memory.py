"""What the worker holds outside the GPU."""

import ctypes
import gc
import sys
from pathlib import Path


def release_host_memory() -> int:
    """Returns the bytes in use afterwards."""
    import resource  # Windows has none, and can load a model without it

    gc.collect()
    if sys.platform != "linux":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    libc = ctypes.CDLL(None)
    if hasattr(libc, "malloc_trim"):  # glibc keeps freed pages, which would look like a leak
        libc.malloc_trim(0)
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()
