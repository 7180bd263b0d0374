"""A harness for the Predicting Generalization in Deep Learning competition format."""

import os
import sys

from pgdl import api, released
from pgdl.api import *  # noqa: F403
from pgdl_ingestion import __version__

__all__ = ["__version__"]
__all__ += api.__all__

# Else TensorFlow would take all of a GPU's memory, and leave none to PyTorch or to pgdl's workers.
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")

sys.meta_path.insert(0, released.OldPaths())
__getattr__ = released.old_submodule
