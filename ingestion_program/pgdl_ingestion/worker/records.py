"""Reads the examples inside TFRecord records, with no framework. It knows just the protocol buffers that tasks use."""

from __future__ import annotations

from pathlib import Path
from typing import Iterator

import numpy as np

from ..files import InputError

_DTYPES = {1: "float32", 2: "float64", 19: "float16", 10: "bool"}
_DTYPES.update({3: "int32", 4: "uint8", 5: "int16", 6: "int8", 9: "int64"})
_LISTS = {2: "float_list", 3: "int64_list"}


def damaged(shard: Path, truncated: bool) -> InputError:
    cause = "the file is truncated" if truncated else "damaged, or not a TFRecord file"
    return InputError(f"{shard}: {cause}. Restore it, or run `pgdl data fetch` to repair the task.")


def parse_example(record: bytes | memoryview, shard: Path) -> tuple[np.ndarray, np.ndarray]:
    """The input and the label. An error says what was found in their place."""
    try:
        entries = (
            dict(_fields(entry)) for _, entry in _fields(dict(_fields(memoryview(record))).get(1, memoryview(b"")))
        )
        features = {bytes(entry[1]).decode(): dict(_fields(entry[2])) for entry in entries}
    except (IndexError, KeyError, ValueError):
        raise InputError(f"{shard}: its records are not tf.train.Example. Write it again.") from None
    if not {"inputs", "output"} <= set(features):
        found = ", ".join(f"`{name}`" for name in sorted(features)[:8]) or "no features"
        raise InputError(f"{shard}: its records lack `inputs` and `output`, and have {found}. Write it again.")
    return _tensor(features, "inputs", "float32", shard), _tensor(features, "output", "int32", shard)


def _tensor(features: dict[str, dict[int, memoryview]], name: str, dtype: str, shard: Path) -> np.ndarray:
    try:
        array = _parse_tensor(dict(_fields(features[name][1]))[1])
        is_several = name == "output" and array.size != 1
        if array.dtype == dtype and not is_several:
            return array
        found = f"{array.dtype} of shape {array.shape}" if is_several else str(array.dtype)
        found += ", one-hot" if is_several and array.any() and array.sum() == array.max() == 1 else ""
    except (IndexError, KeyError, ValueError):
        plain = [f"a plain {_LISTS[kind]}" for kind in features[name] if kind in _LISTS]
        found = plain[0] if plain else "bytes of another kind, such as an encoded image"
    raise InputError(
        f"{shard}: `{name}` is {found}, and must be {'one int32 label' if name == 'output' else dtype}, through "
        "tf.io.serialize_tensor. Write it again, or use `pgdl data import`."
    )


def _parse_tensor(message: memoryview) -> np.ndarray:
    fields, nothing = dict(_fields(message)), memoryview(b"\0")
    shape = [_varint(dict(_fields(size)).get(1, nothing), 0)[0] for _, size in _fields(fields.get(2, nothing[:0]))]
    dtype = np.dtype(_DTYPES[_varint(fields[1], 0)[0]])
    if 7 in fields:  # make_tensor_proto keeps a single whole number apart
        return np.full(shape, _varint(fields[7], 0)[0], np.uint64).astype(dtype)
    return np.frombuffer(fields[4] if 4 in fields else fields[5], dtype).reshape(shape)


def _fields(message: memoryview) -> Iterator[tuple[int, memoryview]]:
    position = 0
    while position < len(message):
        key, start = _varint(message, position)
        if key & 7 == 2:
            length, start = _varint(message, start)
        else:
            length = {1: 8, 5: 4}[key & 7] if key & 7 else _varint(message, start)[1] - start
        position = start + length
        if position > len(message):
            raise ValueError("a field runs past its message")
        yield key >> 3, message[start:position]


def _varint(message: memoryview, position: int) -> tuple[int, int]:
    """The number, and the position after it."""
    value = 0
    for index in range(10):
        value |= (message[position + index] & 127) << 7 * index
        if message[position + index] < 128:
            return value, position + index + 1
    raise ValueError("a number has no end")
