"""The 2020 kit's module, which old entries import by this name."""

from pgdl_ingestion.worker.kit_api import Sequential, get_jacobian, model_def_to_keras_sequential, wrap_layer

__all__ = ["Sequential", "get_jacobian", "model_def_to_keras_sequential", "wrap_layer"]
