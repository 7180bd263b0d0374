"""Says what TensorFlow will compute on, and with which Keras."""

import tensorflow as tf

from ..files import InputError


def describe_device(wanted_keras: int) -> str:
    keras = 3 if hasattr(tf.keras, "ops") else 2
    if keras != wanted_keras:
        raise InputError(f"its TensorFlow {tf.__version__} has no Keras {wanted_keras}. Use --keras {keras}.")
    gpus = tf.config.list_physical_devices("GPU")
    if not gpus:
        device = "CPU"
    elif hasattr(tf.config.experimental, "get_device_details"):
        device = "GPU " + tf.config.experimental.get_device_details(gpus[0]).get("device_name", gpus[0].name)
    else:
        device = "GPU"
    return f"{device} (TensorFlow {tf.__version__}, Keras {keras})"
