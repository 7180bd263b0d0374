"""A harness for the Predicting Generalization in Deep Learning competition format."""

from pgdl.api import compare, measure, score
from pgdl_ingestion import __version__

__all__ = ["__version__", "compare", "measure", "score"]
