"""Writes a task's files, in the forms that the 2020 kit reads."""

import errno
import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import tensorflow as tf

from pgdl_ingestion.files import replacing, write_json
from pgdl_ingestion.worker.models import layer_variables

_RECORDS_PER_SHARD = 5000


@dataclass(frozen=True)
class TaskWriter:
    inputs: Path
    reference: Path

    @classmethod
    def in_staging_dir(cls, folder: Path) -> "TaskWriter":
        return cls(folder / "input_data", folder / "reference_data")

    @classmethod
    def in_place(cls, data: Path, task: str) -> "TaskWriter":
        return cls(data / "input_data" / task, data / "reference_data" / task)

    def examples(self, split: str, inputs: np.ndarray, labels: np.ndarray) -> None:
        write_shards(self.inputs / "dataset_1" / split, inputs, labels)

    def model(self, name: str, config: Mapping[str, Any], model: tf.keras.Model, initial: bool = False) -> None:
        """`config` is the content of config.json. With `initial`, the model's weights are those before training."""
        write_json(self.inputs / name / "config.json", config)
        write_weights(self.inputs / name / ("weights_init.hdf5" if initial else "weights.hdf5"), model)

    def runs(self, runs: Mapping[Any, tuple[Mapping[str, Any], Mapping[str, Any]]]) -> dict[str, Any]:
        """Each model's hyperparameters and metrics, by its id. Returns model_configs.json."""
        configs = model_configs(runs)
        write_json(self.reference / "model_configs.json", configs)
        return configs


def model_configs(runs: Mapping[Any, tuple[Mapping[str, Any], Mapping[str, Any]]]) -> dict[str, Any]:
    names = next(iter(runs.values()))[0]
    possible = {name: list(dict.fromkeys(hparams[name] for hparams, _ in runs.values())) for name in names}
    return {
        str(model): {
            "hparams": {name: {"possible_values": possible[name], "current_value": hparams[name]} for name in names},
            "metrics": dict(metrics),
        }
        for model, (hparams, metrics) in runs.items()
    }


def stack_config(layers: list[dict[str, Any]], input_shape: Sequence[int]) -> dict[str, Any]:
    return {"model_config": layers, "input_shape": list(input_shape)}


def write_shards(folder: Path, inputs: np.ndarray, labels: np.ndarray) -> None:
    for shard, start in enumerate(range(0, len(labels), _RECORDS_PER_SHARD)):
        with replacing(folder / f"shard_{shard}.tfrecord") as path, _record_writer(path) as writer:
            for index in range(start, min(start + _RECORDS_PER_SHARD, len(labels))):
                example = tf.train.Example()
                for key, value in (("inputs", np.float32(inputs[index])), ("output", np.int32(labels[index]))):
                    example.features.feature[key].bytes_list.value.append(tf.io.serialize_tensor(value).numpy())
                writer.write(example.SerializeToString(deterministic=True))


@contextmanager
def _record_writer(path: Path) -> Iterator[tf.io.TFRecordWriter]:
    """With Python's errors in place of TensorFlow's, whose messages end in the system's words."""
    try:
        with tf.io.TFRecordWriter(str(path)) as writer:
            yield writer
    except tf.errors.OpError as error:
        is_full = isinstance(error, tf.errors.ResourceExhaustedError | tf.errors.OutOfRangeError)
        cause = error.message.splitlines()[0].rpartition("; ")[2]
        raise OSError(errno.ENOSPC if is_full else errno.EIO, cause) from None


def write_weights(path: Path, model: tf.keras.Model) -> None:
    """Keras 2's save_weights format. Names are byte strings, since TensorFlow 2.2 decodes them itself."""
    layers, content = layer_variables(model), io.BytesIO()
    with h5py.File(content, "w") as file:  # in memory, since HDF5 can crash when it meets a full disk
        file.attrs["layer_names"] = np.array([f"layer_{index}" for index in range(len(layers))], dtype="S")
        file.attrs["backend"] = np.bytes_("tensorflow")
        file.attrs["keras_version"] = np.bytes_("2.3.0-tf")
        for index, variables in enumerate(layers):
            group = file.create_group(f"layer_{index}")
            names = [f"weight_{position}" for position in range(len(variables))]
            group.attrs["weight_names"] = np.array(names, dtype="S")
            for name, variable in zip(names, variables, strict=True):
                group.create_dataset(name, data=variable.numpy())
    with replacing(path) as temporary:
        temporary.write_bytes(content.getbuffer())
