"""Writes shards and weights in the forms that the 2020 kit reads."""

from pathlib import Path

import h5py
import numpy as np
import tensorflow as tf

from pgdl_ingestion.files import replacing
from pgdl_ingestion.worker.models import layer_variables

_RECORDS_PER_SHARD = 5000


def write_shards(folder: Path, inputs: np.ndarray, labels: np.ndarray) -> None:
    for shard, start in enumerate(range(0, len(labels), _RECORDS_PER_SHARD)):
        with replacing(folder / f"shard_{shard}.tfrecord") as path, tf.io.TFRecordWriter(str(path)) as writer:
            for index in range(start, min(start + _RECORDS_PER_SHARD, len(labels))):
                example = tf.train.Example()
                for key, value in (("inputs", np.float32(inputs[index])), ("output", np.int32(labels[index]))):
                    example.features.feature[key].bytes_list.value.append(tf.io.serialize_tensor(value).numpy())
                writer.write(example.SerializeToString(deterministic=True))


def write_weights(path: Path, model: tf.keras.Model) -> None:
    """Keras 2's save_weights format. Names are byte strings, since TensorFlow 2.2 decodes them itself."""
    layers = layer_variables(model)
    with replacing(path) as temporary, h5py.File(temporary, "w") as file:
        file.attrs["layer_names"] = np.array([f"layer_{index}" for index in range(len(layers))], dtype="S")
        file.attrs["backend"] = np.bytes_("tensorflow")
        file.attrs["keras_version"] = np.bytes_("2.3.0-tf")
        for index, variables in enumerate(layers):
            group = file.create_group(f"layer_{index}")
            names = [f"weight_{position}" for position in range(len(variables))]
            group.attrs["weight_names"] = np.array(names, dtype="S")
            for name, variable in zip(names, variables, strict=True):
                group.create_dataset(name, data=variable.numpy())
