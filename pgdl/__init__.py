"""A harness for the Predicting Generalization in Deep Learning competition format."""

import os

from pgdl import api
from pgdl.api import *  # noqa: F403
from pgdl_ingestion import __version__

__all__ = ["__version__"]
__all__ += api.__all__

# Else TensorFlow would take all of a GPU's memory, and leave none to PyTorch or to pgdl's workers.
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
