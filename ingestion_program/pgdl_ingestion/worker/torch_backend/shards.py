"""A task's training shards as a map-style dataset. Examples stay on disk until they are asked for.

It computes TFRecord's checksum, CRC-32C, itself, so that a PyTorch worker needs only NumPy.
"""

from __future__ import annotations

import functools
import gzip
import operator
import os
import struct
import tempfile
import zlib
from pathlib import Path
from typing import Any, Sequence

import numpy as np
import torch

from ...files import require_content
from ..records import damaged, parse_example

_HEADER, _FOOTER = struct.Struct("<8sI"), struct.Struct("<I")  # a length and its checksum; the data's checksum
_VERIFIED_AT_ONCE = 2**23


class ShardDataset(torch.utils.data.Dataset):
    """Pairs of a float32 input, channels first, and an int64 label."""

    def __init__(self, shards: list[Path]) -> None:
        self._shards = [_uncompressed(shard) for shard in shards]
        self._places = np.array(
            [(number, *place) for number, shard in enumerate(shards) for place in _index(self._shards[number], shard)]
        )

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, index: Any) -> tuple[torch.Tensor, torch.Tensor]:
        """Like a TensorDataset, it also takes a slice or a list."""
        if isinstance(index, slice) or np.ndim(index):
            pairs = [self[one] for one in np.arange(len(self))[index]]
            return torch.stack([x for x, _ in pairs]), torch.stack([y for _, y in pairs])
        number, start, length = self._places[operator.index(index)]
        with self._shards[number].open("rb") as file:  # each time, so that a DataLoader's workers share no position
            file.seek(start)
            inputs, label = parse_example(file.read(length), self._shards[number])
        channels_first = np.moveaxis(inputs, -1, 0) if inputs.ndim else inputs
        return torch.from_numpy(channels_first.copy()), torch.from_numpy(label.astype(np.int64).reshape(()))


def _uncompressed(shard: Path) -> Path:
    require_content(shard)
    with shard.open("rb") as file:
        start = file.read(_HEADER.size)
    if len(start) < _HEADER.size or masked_checksums([start[:8]])[0] == _HEADER.unpack(start)[1]:
        return shard
    try:
        content = (gzip.decompress if start.startswith(b"\x1f\x8b") else zlib.decompress)(shard.read_bytes())
    except (EOFError, OSError, zlib.error) as error:
        raise damaged(shard, truncated=isinstance(error, EOFError) or "truncated" in str(error)) from None
    with tempfile.NamedTemporaryFile(suffix=shard.name, dir=os.environ.get("PGDL_SCRATCH"), delete=False) as copy:
        copy.write(content)
    return Path(copy.name)


def _index(path: Path, shard: Path) -> list[tuple[int, int]]:
    """Where each record starts, and its length. Damage is found now, and not blamed on the submission."""
    places, size = [], path.stat().st_size
    with path.open("rb") as file:
        while file.tell() < size:
            records, end = [], min(file.tell() + _VERIFIED_AT_ONCE, size)
            checksums: list[int] = []
            while file.tell() < end:
                length = int.from_bytes(file.read(_HEADER.size)[:8], "little")
                if length < 4 or file.tell() + length + _FOOTER.size > size:
                    raise damaged(shard, truncated=4 <= length < 2**31)
                places.append((file.tell(), length))
                records.append(file.read(length))
                checksums += _FOOTER.unpack(file.read(_FOOTER.size))
            if (masked_checksums(records) != checksums).any():
                raise damaged(shard, truncated=False)
            parse_example(records[0], shard)
    return places


_BLOCK_WORDS = 128


def masked_checksums(records: Sequence[bytes]) -> np.ndarray:
    """Each record has four bytes or more. The CRC is linear, so all blocks are summed side by side and then joined."""
    block_bytes = 4 * _BLOCK_WORDS
    width = -(-max(map(len, records)) // block_bytes) * block_bytes
    table = np.zeros((len(records), width), np.uint8)  # leading zeros leave a CRC that starts from 0 alone
    for row, record in zip(table, records):
        row[width - len(record) :] = np.frombuffer(record, np.uint8)
        row[width - len(record) :][:4] ^= 255  # which stands for starting from all ones
    of_blocks, sums = np.zeros(table.size // block_bytes, np.uint32), np.zeros(len(records), np.uint32)
    for words in table.view("<u4").reshape(-1, _BLOCK_WORDS).T.copy():
        of_blocks = _advance(of_blocks ^ words, 1)
    for block in of_blocks.reshape(len(records), -1).T:
        sums = _advance(sums, _BLOCK_WORDS) ^ block
    return (~sums >> 15 | ~sums << 17) + np.uint32(0xA282EAD8)


def _advance(states: np.ndarray, words: int) -> np.ndarray:
    """The CRC's state after this many words of zeros, a power of two."""
    low, high = _tables(words)
    return low.take(states & 0xFFFF) ^ high.take(states >> 16)


@functools.lru_cache(maxsize=None)
def _tables(words: int) -> np.ndarray:
    states = np.arange(2**16, dtype=np.uint32) << np.array([[0], [16]], np.uint32)
    if words > 1:
        return _advance(_advance(states, words // 2), words // 2)
    for _ in range(32):
        states = states >> 1 ^ (states & 1) * np.uint32(0x82F63B78)
    return states
