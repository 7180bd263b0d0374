"""TFRecord's checksum, CRC-32C, for many records at once. It is here so that a PyTorch worker needs only NumPy."""

from __future__ import annotations

import functools
from typing import Sequence

import numpy as np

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
