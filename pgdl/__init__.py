"""A harness for the Predicting Generalization in Deep Learning competition format."""

import sys

from pgdl import api, released
from pgdl.api import *  # noqa: F403
from pgdl_ingestion import __version__

__all__ = ["__version__"]
__all__ += api.__all__

sys.meta_path.insert(0, released.OldPaths())
__getattr__ = released.old_submodule
