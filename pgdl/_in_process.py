"""For the commands that need TensorFlow in their own process."""

import importlib
import os


def start_tensorflow() -> None:
    """With the Keras 2 API, GPU memory taken as needed, and no start-up noise."""
    os.environ["TF_USE_LEGACY_KERAS"] = "1"
    os.environ["KERAS_BACKEND"] = "tensorflow"
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    console = os.dup(2)  # some of the noise is written before any log level applies
    try:
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        tf = importlib.import_module("tensorflow")
        tf.get_logger().setLevel("ERROR")
        tf.keras.backend.clear_session()
    finally:
        os.dup2(console, 2)
        os.close(console)
