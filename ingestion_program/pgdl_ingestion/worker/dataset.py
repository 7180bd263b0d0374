"""The training data, as the kit hands it over: unbatched, unshuffled, and with unknown static shapes."""

from __future__ import annotations

from pathlib import Path

import tensorflow as tf

from ..files import InputError, require_content


def load_dataset(shards: list[Path]) -> tf.data.Dataset:
    for shard in shards:
        _verify(shard)
    return tf.data.TFRecordDataset([str(shard) for shard in shards]).map(_parse)


def _parse(record: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    text = tf.io.FixedLenFeature([], tf.string)
    features = tf.io.parse_single_example(record, {"inputs": text, "output": text})
    return tf.io.parse_tensor(features["inputs"], tf.float32), tf.io.parse_tensor(features["output"], tf.int32)


def _verify(shard: Path) -> None:
    """Reads every record's checksum now, so that damage is not blamed on the submission."""
    require_content(shard)
    try:
        for number, records in enumerate(tf.data.TFRecordDataset(str(shard)).batch(1024)):
            if number == 0:
                _parse(records[0])
    except tf.errors.DataLossError as error:
        cause = "the file is truncated" if "truncated" in error.message else "damaged, or not a TFRecord file"
        raise InputError(f"{shard}: {cause}. Restore it, or fetch the task again.") from None
    except tf.errors.InvalidArgumentError:
        raise InputError(f"{shard}: its records lack float32 `inputs` and an int32 `output`. Write it again.") from None
