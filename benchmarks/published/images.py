"""The image datasets, and the part of each that an author trained on, scaled as that author scaled it."""

import gzip
import hashlib
import io
import re
import tarfile
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from benchmarks.published.folder import Arrays, cached, fetched
from pgdl_ingestion.files import InputError

Pair = tuple[np.ndarray, np.ndarray]


def image_splits(folder: Path, source: dict[str, Any], entry: dict[str, Any]) -> tuple[Pair, Pair]:
    arrays = cached(folder / "datasets" / f"{entry['data']}.npz", lambda: _decoded(folder, source))
    chosen = trained_on(entry.get("part", {}), len(arrays["y_train"]))
    pixels = arrays["x_train"][chosen]
    mean = pixels.mean(0) if entry["mean"] == "per pixel" else entry["mean"]

    def scaled(images: np.ndarray) -> np.ndarray:
        inputs = (images - np.asarray(mean, np.float32)) / np.asarray(entry["std"], np.float32)
        if entry["channels"] == "first":
            return np.ascontiguousarray(np.moveaxis(inputs, -1, 1))
        return inputs[..., 0] if entry["channels"] == "none" else inputs

    return (scaled(pixels), arrays["y_train"][chosen]), (scaled(arrays["x_test"]), arrays["y_test"])


def few_images(folder: Path, source: dict[str, Any], entry: dict[str, Any]) -> tuple[Pair, Pair]:
    """The first `examples` of a fixed shuffle, `copies` times over. Each class has `thinning` of the one before."""
    rng = np.random.RandomState(0)
    if "origin" not in source:
        train, test = image_splits(folder, source, {**entry, "mean": 0, "std": 255, "channels": "first"})
        chosen = rng.permutation(len(train[1]))[: entry["examples"]]
    else:
        from sklearn.datasets import load_digits

        pixels, labels = load_digits(return_X_y=True)
        train = pixels.reshape(-1, 1, 8, 8).astype(np.float32) / 16, labels
        chosen, others = np.split(rng.permutation(len(labels)), [entry["examples"]])
        test = train[0][others], labels[others]
    chosen, kept = (
        rows[rng.rand(len(rows)) < entry.get("thinning", 1) ** y[rows]]
        for rows, y in ((chosen, train[1]), (np.arange(len(test[1])), test[1]))
    )
    chosen = np.repeat(chosen, entry.get("copies", 1))
    return (train[0][chosen], train[1][chosen]), (test[0][kept], test[1][kept])


def trained_on(part: dict[str, Any], count: int) -> np.ndarray:
    """A range of the official order, or of the shuffle behind `train_test_split` (NumPy) or `random_split` (torch)."""
    order = np.arange(count)
    if "numpy_seed" in part:
        order = np.random.RandomState(part["numpy_seed"]).permutation(count)
    elif "torch_seed" in part:
        import torch

        order = torch.randperm(count, generator=torch.Generator().manual_seed(part["torch_seed"])).numpy()
    return order[part.get("start") : part.get("stop")]


def pixels_checksum(arrays: Arrays) -> str:
    return hashlib.sha256(b"".join(arrays[name].tobytes() for name in sorted(arrays))).hexdigest()


def from_pictures(archive: Path, pattern: str) -> Arrays:
    """`pattern` finds the split, the label and the sort key in a file's path. Labels are numbered alphabetically."""
    rows = []
    with tarfile.open(archive, "r|*") as files:
        for member in files:
            if (match := re.search(pattern, member.name)) and (file := files.extractfile(member)):
                pixels = np.atleast_3d(np.asarray(Image.open(io.BytesIO(file.read()))))
                rows.append((match["split"], match["key"].zfill(8), match["label"], pixels))
    return _by_split(rows)


def from_folder(folder: Path) -> Arrays:
    """Of `<split>/<class>/*.png`."""
    paths = folder.glob("*/*/*.png")
    return _by_split(
        [(path.parts[-3], path.name, path.parts[-2], np.atleast_3d(np.asarray(Image.open(path)))) for path in paths]
    )


def _by_split(rows: list[tuple[str, str, str, np.ndarray]]) -> Arrays:
    splits, _, names, images = map(np.array, zip(*sorted(rows, key=lambda row: row[:3]), strict=True))
    columns = {"x": images, "y": np.unique(names, return_inverse=True)[1].astype(np.int64)}
    return {f"{axis}_{split}": columns[axis][splits == split] for axis in "xy" for split in ("train", "test")}


def from_debian(package: Path) -> Arrays:
    """Fashion-MNIST's IDX files. The last member of a Debian package holds its files, after a header of 60 bytes."""
    content = package.read_bytes()
    with tarfile.open(fileobj=io.BytesIO(content[content.index(b"data.tar.xz") + 60 :])) as files:

        def numbers(name: str, header: int) -> np.ndarray:
            file = files.extractfile(f"./usr/share/datasets/fashion-mnist/{name}-ubyte.gz")
            assert file
            return np.frombuffer(gzip.decompress(file.read()), np.uint8, offset=header)

        arrays = {}
        for split, prefix in (("train", "train"), ("test", "t10k")):
            arrays[f"x_{split}"] = numbers(f"{prefix}-images-idx3", 16).reshape(-1, 28, 28, 1)
            arrays[f"y_{split}"] = numbers(f"{prefix}-labels-idx1", 8).astype(np.int64)
    return arrays


def _decoded(folder: Path, source: dict[str, Any]) -> Arrays:
    if "pictures" in source:
        return from_folder(folder / source["pictures"])
    path = fetched(folder, source)
    arrays = from_pictures(path, source["pattern"]) if "pattern" in source else from_debian(path)
    if pixels_checksum(arrays) != source["pixels_sha256"]:
        raise InputError(f"The images in {path} do not have the listed checksum. Delete it to download it again.")
    return arrays
