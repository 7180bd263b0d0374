"""A harness for the Predicting Generalization in Deep Learning competition format."""

import sys

from pgdl import _released

sys.meta_path.insert(0, _released.OldPaths())
__getattr__ = _released.old_submodule

from pgdl.api import compare, compare_table, measure, score  # noqa: E402  (the hook must see every module load)
from pgdl_ingestion import __version__  # noqa: E402

__all__ = ["__version__", "compare", "compare_table", "measure", "score"]
