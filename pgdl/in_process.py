"""For the commands that need TensorFlow in their own process."""

import importlib
import os

from pgdl_ingestion.worker.backend import without_stderr


def start_tensorflow() -> None:
    """With the Keras 2 API and no start-up noise."""
    os.environ["TF_USE_LEGACY_KERAS"] = "1"
    os.environ["KERAS_BACKEND"] = "tensorflow"
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    with without_stderr():
        tf = importlib.import_module("tensorflow")
        tf.get_logger().setLevel("ERROR")
        tf.keras.backend.clear_session()
