"""The number of test examples behind a task's accuracies, which the format does not record."""

import contextlib
import gzip
import os
import zlib
from pathlib import Path

from .files import ScoringError

KNOWN_TEST_SIZES = {
    "task1_v4": 10_000,
    "task2_v1": 26_032,
    "task8": 10_000,
    "task9": 10_000,
    "cifar_vgg": 10_000,
    "cifar_nin": 10_000,
    "fashion_fcn": 10_000,
}

_LENGTH_BYTES = 8
_CHECKSUM_BYTES = 8  # one after the length, one after the data


def find_test_size(reference_folder: Path) -> int | None:
    """From the task's test shards, beside its reference data or its input data, else from the known tasks."""
    task = reference_folder.name
    for folder in (reference_folder, reference_folder.absolute().parent.parent / "input_data" / task):
        if records := sum(map(count_records, _test_shards(folder))):
            return records
    return KNOWN_TEST_SIZES.get(task)


def _test_shards(folder: Path) -> list[Path]:
    zipped = folder.glob("dataset_1/test/shard_*.tfrecord.gz")
    return [*folder.glob("dataset_1/test/shard_*.tfrecord"), *(p for p in zipped if not p.with_suffix("").exists())]


def count_records(shard: Path) -> int:
    """The shard may be gzipped."""
    for opener in (open, gzip.open):
        with contextlib.suppress(EOFError, OSError, OverflowError, ValueError, zlib.error), opener(shard, "rb") as file:
            count = 0
            while length := file.read(_LENGTH_BYTES):
                file.seek(int.from_bytes(length, "little") + _CHECKSUM_BYTES - 1, os.SEEK_CUR)
                if not file.read(1):
                    raise EOFError
                count += 1
            return count
    raise ScoringError(
        f"{shard} is truncated, or not a plain or gzipped TFRecord file. Restore it, or give --test-size"
    )
