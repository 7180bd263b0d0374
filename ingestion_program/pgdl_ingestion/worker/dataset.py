"""The training data, as the kit hands it over: unbatched, unshuffled, and with unknown static shapes."""

from __future__ import annotations

import functools
import itertools
import zlib
from pathlib import Path

import tensorflow as tf

from ..files import require_content
from .records import damaged, parse_example

_COMPRESSIONS = ("", "GZIP", "ZLIB")


def load_dataset(shards: list[Path]) -> tf.data.Dataset:
    runs = itertools.groupby(shards, key=_verified_compression)
    parts = [tf.data.TFRecordDataset([str(shard) for shard in run], compression) for compression, run in runs]
    return functools.reduce(tf.data.Dataset.concatenate, parts).map(_parse).with_options(_without_autotuning())


def _without_autotuning() -> tf.data.Options:
    """Each iterator would get a tuning thread. Dropping one that is half read can wait a minute for it to wake."""
    options = tf.data.Options()
    if hasattr(options, "autotune"):
        options.autotune.enabled = False
    else:
        options.experimental_optimization.autotune = False
    return options


@tf.autograph.experimental.do_not_convert
def _parse(record: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    text = tf.io.FixedLenFeature([], tf.string)
    features = tf.io.parse_single_example(record, {"inputs": text, "output": text})
    return tf.io.parse_tensor(features["inputs"], tf.float32), tf.io.parse_tensor(features["output"], tf.int32)


def _verified_compression(shard: Path) -> str:
    """Reads every record's checksum now, so that damage is not blamed on the submission."""
    require_content(shard)
    truncated = False
    for compression in _COMPRESSIONS:
        count = 0
        try:
            for records in tf.data.TFRecordDataset(str(shard), compression).batch(1024):
                if count == 0:
                    parse_example(records[0].numpy(), shard)
                count += len(records)
            if compression:
                _require_whole_stream(shard)
            return compression
        except tf.errors.DataLossError as error:
            truncated = truncated or "truncated" in error.message
    raise damaged(shard, truncated)


def _require_whole_stream(shard: Path) -> None:
    """TensorFlow takes a compressed file that was cut short for a shorter one."""
    stream = zlib.decompressobj(32 + zlib.MAX_WBITS)  # gzip or zlib
    with shard.open("rb") as file:
        for chunk in iter(lambda: file.read(2**16), b""):
            while chunk:
                stream = zlib.decompressobj(32 + zlib.MAX_WBITS) if stream.eof else stream
                stream.decompress(chunk)
                chunk = stream.unused_data
    if not stream.eof:
        raise tf.errors.DataLossError(None, None, "truncated")
