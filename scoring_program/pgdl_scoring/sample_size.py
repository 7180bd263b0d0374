"""The number of test examples behind a task's accuracies, which the format does not record."""

import os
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
        if records := sum(map(count_records, folder.glob("dataset_1/test/shard_*.tfrecord"))):
            return records
    return KNOWN_TEST_SIZES.get(task)


def count_records(shard: Path) -> int:
    size, count = shard.stat().st_size, 0
    with shard.open("rb") as stream:
        while stream.tell() < size:
            skip = int.from_bytes(stream.read(_LENGTH_BYTES), "little") + _CHECKSUM_BYTES
            if stream.tell() + skip > size:
                raise ScoringError(f"{shard} is truncated or not a TFRecord file. Restore it, or give --test-size")
            stream.seek(skip, os.SEEK_CUR)
            count += 1
    return count
